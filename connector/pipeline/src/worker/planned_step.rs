//! Plans the step after a checkpoint, and settles all that decides its events.

use std::sync::Arc;

use laketail_changelog::{Plan, Reason, Step, Table};
use laketail_checkpoints::Unfinished;
use laketail_checkpoints::full::{Bookmark, Checkpoint, Repair, Shape};

use super::planners::Admission;
use crate::checkpoint::{redaction, settings, shape, states};
use crate::config::ReadOptions;
use crate::destination::{Batch, Keeps, OpenTarget, Scope, StepEncoder, StepInfo};
use crate::error::{Error, Result};
use crate::reshaping::{Reshaped, Reshaping, Rules};
use crate::shard::Shard;

/// A step with all that it needs but a lane.
pub struct PlannedStep<B> {
    pub plan: Plan,
    /// For a step that has yet to compare its target with the table: the same plan again, and what to send.
    pub reconciling: Option<(Plan, Scope)>,
    /// What goes before its first event.
    pub reshaped: Option<Reshaped<B>>,
    pub encoder: Arc<dyn StepEncoder<B>>,
    pub progress: Unfinished,
    pub bookmark: Option<Bookmark>,
}

pub struct Planner<'a> {
    pub table: &'a Table,
    pub options: &'a ReadOptions,
    pub rules: Rules<'a>,
    pub keeps: Keeps,
    /// It is given up before the target is asked for anything.
    pub admission: Admission<'a>,
}

impl Planner<'_> {
    /// `step` is the one after `checkpoint`. That may gain identities, the columns that the step compares, and
    /// more names and ids of those that are masked.
    pub fn plan<B: Batch>(
        self,
        step: &Step,
        checkpoint: &mut Checkpoint,
        target: &mut dyn OpenTarget<B>,
    ) -> Result<PlannedStep<B>> {
        let Self { table, options, rules, keeps, admission } = self;
        redaction::follow(checkpoint, table, step)?;
        let choice = settings::choice_to_read(checkpoint, options)?;
        let mut progress = checkpoint.unfinished.clone().unwrap_or_else(|| states::unfinished(step));
        let mut plan = table.plan_full(step, &choice)?;
        if options.read_rewrites {
            plan.ignore_change_files();
        }
        let own_view = plan.view().clone();
        settings::check_key_bytes(&checkpoint.settings, &own_view)?;

        let reshaping = Reshaping::find(rules, table, checkpoint, step, &own_view)?;
        let reshaping = reshaping.map(Reshaping::allowed).transpose()?;
        let shape = reshaping.as_ref().map(|reshaping| &reshaping.shape).or(checkpoint.shape.as_ref());
        let is_resend = step.reason == Reason::Repair && shape.is_some_and(|shape| shape.owes_resend);
        if let Some(Shape { with_gone: Some(earlier), .. }) = shape.filter(|_| is_resend) {
            plan.add_gone(&shape::load(earlier)?);
        }

        // A step that is partly sent ends as it began.
        if progress.sent == 0 {
            checkpoint.compared = settings::stored_compared(options.compared(table)?);
        }
        let compared = settings::recorded_compared(checkpoint);
        if step.reason != Reason::Repair {
            plan.compare(&compared)?;
        }
        let number = checkpoint.step + 1;
        resume_count(&mut plan, &mut progress, number, checkpoint.corrected)?;

        let ignored = compared.ignored_in(&own_view)?;
        let has_key = !checkpoint.settings.key.is_empty();
        let mut reconciling = None;
        if step.reason == Reason::Repair && progress.deletes.is_none() && has_key && !keeps.is_rows() {
            // Sending only the differences would leave values under the names that went away.
            let only_differences = checkpoint.repair == Some(Repair::Differences) && !is_resend;
            let scope = if only_differences { Scope::Differences { ignored: ignored.clone() } } else { Scope::Deletes };
            reconciling = Some((table.plan_full(step, &choice)?, scope));
        }
        drop(admission);

        let info = StepInfo {
            table: table.name(),
            shard: Shard::of(checkpoint),
            number,
            step,
            view: plan.view(),
            ignored: &ignored,
        };
        let announce = |reshaping: Reshaping| reshaping.announce(target, info, own_view.fields(), true);
        let reshaped = reshaping.map(announce).transpose()?;
        let encoder = target.encoder(info, &mut checkpoint.identities)?;
        if let Some(picker) = encoder.picker() {
            plan.narrow(picker.clone());
            if let Some((plan, _)) = &mut reconciling {
                plan.narrow(picker);
            }
        }
        Ok(PlannedStep { plan, reconciling, reshaped, encoder, progress, bookmark: checkpoint.bookmark.clone() })
    }
}

/// A count means something only in the order that it was counted in.
fn resume_count(plan: &mut Plan, progress: &mut Unfinished, number: u64, is_corrected: bool) -> Result<()> {
    if let Some(counted_in) = states::digest_of_sent(progress) {
        plan.adopt_digest(counted_in);
    }
    if !is_corrected {
        plan.distrust_skip();
    }
    let digest = format!("{:016x}", plan.digest());
    if progress.sent > 0 && progress.digest.as_ref() != Some(&digest) {
        return Err(Error::mismatch(format!(
            "step {number} was partly sent, and the table's metadata no longer gives the same step, so it cannot be \
             resumed"
        )));
    }
    progress.digest = Some(digest);
    Ok(())
}
