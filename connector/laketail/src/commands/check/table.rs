//! The checks of one table.

use std::sync::atomic::AtomicBool;

use laketail_changelog::{ErrorKind, FullChoice, Table};
use laketail_checkpoints::full::Checkpoint;
use laketail_pipeline::backlog;
use laketail_pipeline::checkpoint::{redaction, settings, start, states};
use laketail_pipeline::clock::{now_ms, roughly};
use laketail_pipeline::destination::Target;
use laketail_pipeline::discovery::Route;
use laketail_pipeline::table_config::TableConfig;
use laketail_pipeline::waiting;

use super::destination::Checks;
use super::report::Report;
use crate::commands::pipeline::{Pipeline, RouteOf};

/// With less, one bad night loses history.
const ENOUGH_SECONDS: f64 = 86_400.0;

pub fn try_reading<D: Checks>(
    pipeline: &Pipeline<D>,
    Route { config, target }: &RouteOf<D>,
    report: &mut Report,
) -> Option<Table> {
    let (table, load) = report.require("catalog", &config.id, || {
        target.check_options()?;
        let table = config.open()?;
        let load = table.load(&config.options.head())?;
        let found = format!("its head is {}", load.to);
        Ok(((table, load), found))
    })?;
    let read = &config.options.read;
    // No row is read while it is in doubt which columns must not be.
    let redaction = match read.secret_fingerprint().and_then(|_| read.redaction(&table)) {
        Ok(redaction) => redaction,
        Err(error) => return report.require("config", &config.id, || Err(error)),
    };
    report.require("storage", &config.id, || {
        // With no filter, the first rows come from the first file.
        let plan = table.plan_full(&load, &FullChoice { key: Some(Vec::new()), redaction, ..FullChoice::default() })?;
        match plan.read(&pipeline.budget.small.resources, 0, &AtomicBool::new(false), |_| false) {
            Ok(_) => Ok(((), "it has no rows to try".into())),
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                Ok(((), "its manifests and rows can be read".into()))
            }
            Err(error) => Err(error.into()),
        }
    });
    report.require("config", &config.id, || {
        let view = table.view_full(None, &read.full_choice(&table)?)?;
        read.compared(&table)?.ignored_in(&view)?;
        D::check_view(target, &view)?;
        let key: Vec<_> = view.key().into_iter().map(|column| column.name).collect();
        Ok(((), if key.is_empty() { "it has no key".into() } else { format!("its key is {}", key.join(", ")) }))
    })?;
    Some(table)
}

/// Makes the tests that a worker makes before a table's first event. Gives the checkpoint that it would go on from.
pub fn try_resuming<D: Checks>(
    pipeline: &Pipeline<D>,
    Route { config, target }: &RouteOf<D>,
    table: &Table,
    stored: laketail_checkpoints::Result<Option<Checkpoint>>,
    report: &mut Report,
) -> Option<Option<Checkpoint>> {
    report.require("checkpoint", &config.id, || {
        let stored = stored?;
        let Some(checkpoint) = stored.clone().filter(|stored| stored.position.is_some()) else {
            start::beginning(config, target, table)?;
            let key = table.view_full(None, &config.options.read.full_choice(table)?)?.key();
            pipeline.destination.check_key(target, !key.is_empty())?;
            if stored.is_none() {
                target.check_unused()?;
            }
            return Ok((None, "it has none, and will begin at --start".into()));
        };
        let steps = backlog::survey(config, table, &checkpoint)?;
        settings::check(&checkpoint, config, target, table)?;
        D::check_identity(target, &checkpoint)?;
        pipeline.destination.check_key(target, !checkpoint.settings.key.is_empty())?;
        if let Some(next) = steps.first() {
            let mut ahead = checkpoint.clone();
            redaction::follow(&mut ahead, table, next)?;
            let plan = table.plan_full(next, &settings::choice(&ahead)?)?;
            settings::check_key_bytes(&checkpoint.settings, plan.view())?;
        }
        waiting::check(config, target.schema_log(), table, &checkpoint)?;
        let found = format!("it can go on after step {}, with {} waiting", checkpoint.step, steps.len());
        Ok((Some(checkpoint), found))
    })
}

/// A table that is behind has until its checkpoint expires. Any other has as long as a commit is kept.
pub fn try_retention(config: &TableConfig, table: &Table, checkpoint: Option<&Checkpoint>, report: &mut Report) {
    let Some(kept) = table.retention() else {
        return report.pass("retention", &config.id, "not known: its catalog's own collector decides");
    };
    let left = checkpoint.and_then(states::needed).and_then(|needed| table.expires_at_ms(&needed));
    let left = left.map(|time| time.saturating_sub(now_ms()) as f64 / 1000.0);
    let found = match left {
        Some(..=0.0) => "cleanup may take what its checkpoint needs at any time".into(),
        Some(seconds) => format!("cleanup may take what its checkpoint needs in {}", roughly(seconds)),
        None => format!("its history is kept for {}", roughly(kept.as_secs_f64())),
    };
    if left.unwrap_or(kept.as_secs_f64()) >= ENOUGH_SECONDS || (config.options.pin && left.is_none()) {
        return report.pass("retention", &config.id, &found);
    }
    let or_pin = if table.can_tag() && !config.options.pin { ", or give --pin" } else { "" };
    let fix = format!("Keep history for longer than the longest outage and load{or_pin}");
    report.warn("retention", &config.id, &format!("{found}. {fix}"));
}
