//! One move from the checkpoint's shape to a step's columns: whether it may happen, and what it sends.

use laketail_changelog::shape::{self as columns, Change, Field, SchemaChange, in_words};
use laketail_changelog::{Reason, Step, Table, View};
use laketail_checkpoints::full::{Checkpoint, Shape};

use crate::checkpoint::settings::printed_as;
use crate::checkpoint::shape;
use crate::config::OnSchemaChange;
use crate::destination::{Announcement, Batch, OpenTarget, StepInfo};
use crate::error::{Error, Result};

/// What a table's settings ask for.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub on_change: Option<OnSchemaChange>,
    /// Where shapes are announced.
    pub log: Option<&'a str>,
}

impl Rules<'_> {
    /// Whether a change is a step of its own, as soon as the table shows it.
    pub fn makes_steps(self) -> bool {
        self.on_change.is_some() || self.log.is_some()
    }
}

pub struct Reshaping {
    /// What the checkpoint holds after it.
    pub shape: Shape,
    pub changes: Vec<SchemaChange>,
    /// Why it must wait for an operator.
    pub obstacle: Option<Error>,
    /// The columns that the changes start from.
    earlier: Vec<Field>,
    /// Whether the log has been told of those.
    is_announced: bool,
    /// The events have had this schema before.
    was_seen: bool,
}

/// A reshaping that is ready to be committed.
pub struct Reshaped<B> {
    pub shape: Shape,
    pub changes: Vec<SchemaChange>,
    pub announcements: B,
}

impl Reshaping {
    /// `view` is that of `step`. `None` if the checkpoint's shape stays as it is, and there is nothing to announce.
    pub fn find(
        rules: Rules,
        table: &Table,
        checkpoint: &Checkpoint,
        step: &Step,
        view: &View,
    ) -> Result<Option<Self>> {
        let new = view.fields();
        let stored = shape::store(new)?;
        let first = || Shape { columns: stored.clone(), ..Shape::default() };
        let old = checkpoint.shape.clone().unwrap_or_else(first);
        let is_announced = rules.log.is_none() || rules.log == old.announced_in.as_deref();
        if is_announced && old.schema_id == Some(step.schema_id) && old.columns == stored {
            return Ok(None);
        }

        let old_fields = shape::comparable(&old, new, table)?;
        let changes = columns::changes(&old_fields, new);
        let was_seen = checkpoint.schemas.iter().any(|(_, id)| *id == step.schema_id);
        let gone = shape::gone_names(&old)?;
        // A schema that comes back brings its columns' values back. A name that comes back finds old ones downstream.
        let is_stale =
            |change: &SchemaChange| was_seen || gone.contains(&change.column) || outdates_rows(&change.change);
        let wants_resend = rules.on_change == Some(OnSchemaChange::Resend) && changes.iter().any(is_stale);
        let has_key = !checkpoint.settings.key.is_empty();
        let obstacle = match rules.on_change {
            _ if changes.is_empty() || old.accepted == Some(step.schema_id) => None,
            Some(OnSchemaChange::Stop) => Some(stopped(&changes, "")),
            _ if wants_resend && !has_key => {
                Some(stopped(&changes, ". It has no key, so rows sent again would double"))
            }
            _ => None,
        };

        let announced_in = match rules.log {
            Some(log) => Some(log.into()),
            None => old.announced_in.clone().filter(|_| changes.is_empty()),
        };
        let shape = Shape {
            schema_id: Some(step.schema_id),
            with_gone: shape::with_gone(&old, new, checkpoint)?.map(|fields| shape::store(&fields)).transpose()?,
            columns: stored,
            announced_in,
            accepted: old.accepted.filter(|accepted| *accepted != step.schema_id),
            owes_resend: old.owes_resend || (wants_resend && has_key),
        };
        Ok(Some(Self { shape, changes, obstacle, earlier: old_fields, is_announced, was_seen }))
    }

    /// For a target that keeps rows: whether no change to its columns could make them the table's.
    pub fn needs_reload<B>(&self, target: &dyn OpenTarget<B>, view: &View, next: Option<&Step>) -> bool {
        let goes_back = self.was_seen || next.is_some_and(|next| next.reason == Reason::Rollback);
        // A column that comes back has the values that it had.
        let revives = goes_back && self.changes.iter().any(|change| matches!(change.change, Change::Added { .. }));
        revives || target.must_reload(&self.earlier, view)
    }

    /// Fails if it must wait for an operator.
    pub fn allowed(mut self) -> Result<Self> {
        self.obstacle.take().map_or(Ok(self), Err)
    }

    /// `fields` are the step's own columns, without the names that went away.
    pub fn announce<B: Batch>(
        self,
        target: &mut dyn OpenTarget<B>,
        step: StepInfo,
        fields: &[Field],
        precedes_rows: bool,
    ) -> Result<Reshaped<B>> {
        let Self { shape, changes, earlier, is_announced, .. } = self;
        let announcement = Announcement { step, fields, changes: &changes, earlier: &earlier, precedes_rows };
        let mut announcements = B::default();
        if !is_announced {
            let fields = if changes.is_empty() { fields } else { &earlier };
            announcements.append(target.announce(Announcement { fields, changes: &[], ..announcement })?);
        }
        if !changes.is_empty() {
            announcements.append(target.announce(announcement)?);
        }
        Ok(Reshaped { shape, changes, announcements })
    }
}

/// Whether the rows that were sent before it are now wrong for a consumer that goes by column names.
fn outdates_rows(change: &Change) -> bool {
    match change {
        Change::Added { has_default, .. } => *has_default,
        Change::Dropped | Change::Renamed { .. } => true,
        Change::Retyped { was, ty } => printed_as(&was.to_string()) != printed_as(&ty.to_string()),
    }
}

fn stopped(changes: &[SchemaChange], why: &str) -> Error {
    Error::decision(format!("its columns have changed: {}{why}", in_words(changes)))
        .with_advice("Get the consumers ready, then run `laketail checkpoint accept` or `laketail reload`")
}

#[cfg(test)]
mod tests {
    use laketail_changelog::shape::Type;

    use super::*;

    #[test]
    fn rows_are_outdated_only_where_they_would_now_print_otherwise() {
        let decimal = |precision, scale| Type::Decimal { precision, scale };
        let retyped = |was, ty| outdates_rows(&Change::Retyped { was, ty });
        assert!(!retyped(Type::Int, Type::Long) && !retyped(decimal(5, 2), decimal(9, 2)));
        assert!(retyped(Type::Float, Type::Double) && retyped(Type::Int, Type::String));
        assert!(retyped(decimal(5, 2), decimal(9, 3)));
        let added = |has_default| outdates_rows(&Change::Added { ty: Type::Int, has_default });
        assert!(added(true) && !added(false));
    }
}
