//! The checkpoints that ask for a reload, a repair or a resend. Whoever owns the table's slot carries each out, as a
//! step like any other.

use laketail_changelog::{Reason, Ref, State, Step, Table};
use laketail_checkpoints::full::{Checkpoint, Identities, Redaction, Repair, Sharding, Treatment};
use laketail_checkpoints::{Settings, Unfinished};

use super::{redaction, settings, shape, states};
use crate::config::OnSchemaChange;
use crate::destination::Target;
use crate::error::{Error, Result};
use crate::table_config::TableConfig;

/// `repair` is `None` for a reload.
pub fn request(
    repair: Option<Repair>,
    config: &TableConfig,
    target: &impl Target,
    table: &Table,
    old: Option<&Checkpoint>,
) -> Result<Checkpoint> {
    let load = Step { reason: Reason::Repair, ..table.load(&config.options.head())? };
    let known = old.filter(|old| !old.settings.topic.is_empty());
    let redaction = redaction::fix(config, table, known, states::last_step(old))?;
    let (settings, identities) = settings::fix(config, target, table, known, redaction.as_ref())?;
    let is_redacted_alike =
        known.is_none_or(|old| redaction::check(old.redaction.as_ref(), &config.options.read, table).is_ok());
    // A repair would pass over the rows that differ only in a column that is now excluded, and so leave its values.
    let may_hold_others = redaction.as_ref().is_some_and(|new| known.is_some_and(|old| old.step <= new.after_step));
    if repair.is_some() && may_hold_others {
        tracing::info!("{}: its masks or exclusions are new, so it is reloaded instead of repaired", config.id);
    }
    let repair = repair.filter(|_| !may_hold_others);
    if let Some(old) = known
        && old.repair == repair
        && old.settings == settings
        && is_redacted_alike
        && is_same_target(&old.identities, &identities)
        && can_be_resumed(old, table)
        && !(target.keeps().is_rows() && is_outdated(old, &load))
        && has_same_plan(old, table)?
    {
        return Ok(old.clone());
    }
    let replaced = known.map(|old| without_bare_key(old, &settings, redaction.as_ref()));
    target.check_reload(replaced.as_ref(), &settings)?;
    let mut shape = shape::carried_over(old, table)?;
    if let Some(shape) = &mut shape {
        shape.owes_resend |= repair.is_none() && config.options.on_schema_change == Some(OnSchemaChange::Resend);
    }
    Ok(Checkpoint {
        implied_key: settings::has_implied_key(config, &settings),
        shape,
        repair,
        step: states::last_step(old),
        position: Some(states::position(&State::default())),
        unfinished: Some(states::unfinished(&load)),
        source: states::source(table.version()),
        settings,
        identities,
        redaction,
        shard: old.and_then(|old| old.shard.clone()).map(|shard| Sharding { earlier_schemas: Vec::new(), ..shard }),
        ..Checkpoint::default()
    })
}

/// The settings of `old`, with no key if a column of that is hashed only from now on. It then counts as another key,
/// since deleting the old rows would send their keys once more.
fn without_bare_key(old: &Checkpoint, new: &Settings, redaction: Option<&Redaction>) -> Settings {
    let count_hashed = |settings: &Settings, redaction: Option<&Redaction>| {
        let columns = redaction.iter().flat_map(|redaction| &redaction.columns);
        let hashed = columns.filter(|column| column.treatment == Treatment::Hash).flat_map(|column| &column.fields);
        settings.key.iter().filter(|key| hashed.clone().any(|field| field.id == key.id)).count()
    };
    let is_bare = count_hashed(&old.settings, old.redaction.as_ref()) < count_hashed(new, redaction);
    Settings { key: if is_bare { Vec::new() } else { old.settings.key.clone() }, ..old.settings.clone() }
}

/// Makes a checkpoint that is at the table's head begin to send every row again, and gives that step.
pub fn begin_resend(config: &TableConfig, table: &Table, checkpoint: &mut Checkpoint) -> Result<Step> {
    if table.resolve(&config.options.head())?.commit != states::at(checkpoint)?.commit {
        return Err(Error::bug());
    }
    begin_at_head(config, table, checkpoint)
}

/// The same from anywhere. It passes over the commits between, so it suits only a target that keeps rows.
pub fn begin_at_head(config: &TableConfig, table: &Table, checkpoint: &mut Checkpoint) -> Result<Step> {
    let resend = Step { reason: Reason::Repair, ..table.load(&config.options.head())? };
    checkpoint.position = Some(states::position(&State::default()));
    checkpoint.unfinished = Some(Unfinished { deletes: Some(0), ..states::unfinished(&resend) });
    checkpoint.repair = Some(Repair::Resend);
    Ok(resend)
}

/// A copy's reload can stop at a row that the table's writer has since mended.
fn is_outdated(old: &Checkpoint, load: &Step) -> bool {
    let is_current = |step: &Unfinished| step.to.commit == load.to.to_string() && step.schema_id == load.schema_id;
    !old.unfinished.as_ref().is_some_and(is_current)
}

fn is_same_target(old: &Identities, new: &Identities) -> bool {
    (old.target.is_none() || old.target == new.target) && (old.key_schema.is_none() || old.key_schema == new.key_schema)
}

/// Whether a reload is under way, of a state that the table still retains.
fn can_be_resumed(old: &Checkpoint, table: &Table) -> bool {
    let repair = old.unfinished.as_ref().filter(|step| step.reason == Reason::Repair.name());
    // A count of version 0.1.0 may be the very reason for this reload.
    let repair = repair.filter(|step| step.sent == 0 || old.corrected);
    let Some(wanted) = repair.and_then(|step| states::state(&step.to).ok()) else { return false };
    let Some(retained) = wanted.commit.and_then(|id| table.resolve(&Ref::Commit(id)).ok()) else { return false };
    // A restored Delta log can hold another commit of the same version.
    let is_same_commit = wanted.manifest_list.is_some()
        || wanted.catalog_commit.is_none()
        || wanted.catalog_commit == retained.catalog_commit;
    is_same_commit && settings::check_table(&old.source, table).is_ok()
}

/// Whether the events that an unfinished step has sent were counted in the order that it has now.
fn has_same_plan(old: &Checkpoint, table: &Table) -> Result<bool> {
    let Some(unfinished) = &old.unfinished else { return Ok(true) };
    let Some(counted_in) = states::digest_of_sent(unfinished) else { return Ok(true) };
    let step = states::step(State::default(), unfinished)?;
    match table.plan_full(&step, &settings::choice(old)?).map_err(Error::from) {
        Ok(plan) => Ok(plan.digest() == counted_in),
        Err(error) if error.kind().needs_operator() => Ok(false),
        Err(error) => Err(error),
    }
}

/// What ends a partly sent step that `new` drops. A consumer would otherwise wait for its end for ever.
pub fn end_of_dropped_step<T>(target: &T, old: Option<&Checkpoint>, new: &Checkpoint) -> Result<T::Batch>
where
    T: Target<Batch: Default>,
{
    let dropped = old.filter(|old| old.step < new.step).and_then(|old| old.unfinished.as_ref());
    match dropped {
        Some(step) if step.sent > 0 => target.abandon(new.step, step.to.ts_ms, step.sent - step.dead_letters),
        _ => Ok(T::Batch::default()),
    }
}
