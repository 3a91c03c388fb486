//! An operator's changes to a checkpoint.

use laketail_changelog::{Reason, Ref, State, Step};
use laketail_checkpoints::full::{Checkpoint, Identities, Repair};

use crate::checkpoint::{redaction, reload, settings, shape, start, states};
use crate::clock::now_ms;
use crate::destination::{Commit, Destination, Target, Writer};
use crate::error::{Error, Kind, Result};
use crate::policy::Role;
use crate::retry;
use crate::shutdown::Shutdown;
use crate::table_config::TableConfig;
use crate::waiting;

#[derive(Clone, Copy)]
pub enum Edit<'a> {
    /// The next events are the changes after this state.
    Set(&'a Ref),
    /// The next run starts anew.
    Reset,
    Reload,
    Repair,
    /// The table may pass its next schema change.
    Accept,
}

/// Opens the table's slot as its writer, and gives the new checkpoint. A running owner is fenced, and goes on from it.
pub fn apply<D: Destination>(
    edit: Edit,
    destination: &D,
    config: &TableConfig,
    target: &D::Target,
) -> Result<Option<Checkpoint>> {
    let attempt = || {
        destination.prepare()?;
        let (mut writer, mut checkpoints) = destination.open(destination.slot_of(&config.id))?;
        let old = match checkpoints.remove(&config.id) {
            Some(stored) => Some(stored?),
            None => in_place_of_lost(edit, target)?,
        };
        let new = match edit {
            Edit::Set(to) => set(config, target, old.as_ref(), to)?,
            Edit::Reset => reset(old.as_ref()),
            Edit::Reload => send_again(None, config, target, old.as_ref())?,
            Edit::Repair => send_again(Some(Repair::Differences), config, target, old.as_ref())?,
            Edit::Accept => accept(config, old.as_ref())?,
        };
        let end = reload::end_of_dropped_step(target, old.as_ref(), &new)?;
        match writer.commit(&config.id, end, &new)? {
            Commit::Done | Commit::DoneButReopen => Ok(new),
            Commit::Declined => Err(Error::new(Kind::Unavailable, "its new checkpoint was declined")),
        }
    };
    retry::until_done(Role::Command, &Shutdown::default(), attempt).map_err(|error| error.in_table(&config.id))
}

/// A target with events and no checkpoint has used step numbers that nobody knows. So may the consumers of a table
/// that is sent again under a new name. The time in milliseconds exceeds them all, and needs no right to read events.
fn in_place_of_lost(edit: Edit, target: &impl Target) -> Result<Option<Checkpoint>> {
    let may_have_consumers = matches!(edit, Edit::Reload | Edit::Repair) || target.was_written()?;
    Ok(may_have_consumers.then(|| Checkpoint { step: now_ms() as u64, ..Checkpoint::default() }))
}

/// An operator who asks for the table as it is now accepts its columns too.
fn send_again(
    repair: Option<Repair>,
    config: &TableConfig,
    target: &impl Target,
    old: Option<&Checkpoint>,
) -> Result<Checkpoint> {
    let mut new = reload::request(repair, config, target, &config.open()?, old)?;
    if let (Some(shape), Some(step)) = (&mut new.shape, &new.unfinished)
        && step.sent == 0
    {
        shape.accepted = Some(step.schema_id);
    }
    Ok(new)
}

fn accept(config: &TableConfig, old: Option<&Checkpoint>) -> Result<Checkpoint> {
    let Some(old) = old.filter(|old| old.position.is_some()) else {
        return Err(Error::usage("it has no checkpoint, so no schema change is waiting. Check --name"));
    };
    waiting::accept(config, &config.open()?, old.clone())
}

fn set(config: &TableConfig, target: &impl Target, old: Option<&Checkpoint>, to: &Ref) -> Result<Checkpoint> {
    let table = config.open()?;
    let placed = old.filter(|old| old.position.is_some());
    let mut new = Checkpoint {
        step: states::last_step(old),
        position: Some(states::position(&table.resolve_start(to)?)),
        source: states::source(table.version()),
        shape: shape::carried_over(placed, &table)?,
        ..Checkpoint::default()
    };
    if target.keeps().is_rows() {
        let load = Step { reason: Reason::Repair, ..start::load_of_copy(config, &table, to)? };
        new.position = Some(states::position(&State::default()));
        new.unfinished = Some(states::unfinished(&load));
    }
    // The field ids of a table that was created again mean something else.
    match placed.filter(|old| settings::check_table(&old.source, &table).is_ok()) {
        // The operator vouches for the target, so the next run takes its identities as they are then.
        Some(old) => {
            new.settings = old.settings.clone();
            new.redaction = old.redaction.clone();
            new.implied_key = old.implied_key;
            new.schemas = old.schemas.clone();
        }
        None => {
            new.redaction = redaction::fix(config, &table, placed, new.step)?;
            (new.settings, new.identities) = settings::fix(config, target, &table, placed, new.redaction.as_ref())?;
            new.implied_key = settings::has_implied_key(config, &new.settings);
        }
    }
    Ok(new)
}

fn reset(old: Option<&Checkpoint>) -> Checkpoint {
    Checkpoint {
        step: states::last_step(old),
        position: None,
        unfinished: None,
        identities: Identities::default(),
        bookmark: None,
        corrected: false,
        repair: None,
        redaction: None,
        ..old.cloned().unwrap_or_default()
    }
}
