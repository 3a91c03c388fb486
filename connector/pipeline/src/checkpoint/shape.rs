//! The checkpoint's record of the columns that its events have.

use laketail_changelog::shape::{Field, changes, numbered_by_name};
use laketail_changelog::{State, Table};
use laketail_checkpoints::full::{Checkpoint, Shape};

pub use super::columns::{load, store};
use super::{settings, states};
use crate::error::Result;
use crate::policy;

/// Gives a shape to a checkpoint that has none, since an earlier release or an operator wrote it. One that has sent
/// nothing and starts from nothing needs none.
pub fn fill_in(checkpoint: &mut Checkpoint, table: &Table) -> Result<()> {
    if checkpoint.shape.is_none() {
        checkpoint.shape = match from_history(checkpoint, table) {
            Err(error) if policy::may_pass(error.kind()) => return Err(error),
            Err(error) => {
                let name = table.name();
                tracing::warn!(
                    "{name}: its columns so far are not known, so a change to them may go unnoticed: {error}"
                );
                None
            }
            Ok(found) => found,
        };
    }
    Ok(())
}

fn from_history(checkpoint: &Checkpoint, table: &Table) -> Result<Option<Shape>> {
    let position = states::at(checkpoint)?;
    let schema_id = match checkpoint.schemas.last() {
        Some((_, id)) => *id,
        None if position.commit.is_some() => table.diff(&State::default(), &position)?.schema_id,
        None => return Ok(None),
    };
    of_schema(schema_id, checkpoint, table).map(Some)
}

pub fn of_schema(schema_id: i32, checkpoint: &Checkpoint, table: &Table) -> Result<Shape> {
    let view = table.view_full(Some(schema_id), &settings::choice(checkpoint)?)?;
    Ok(Shape { schema_id: Some(schema_id), columns: store(view.fields())?, ..Shape::default() })
}

/// The shape that outlasts `old`, when an operator or a reload replaces that.
pub fn carried_over(old: Option<&Checkpoint>, table: &Table) -> Result<Option<Shape>> {
    let Some(mut old) = old.cloned() else { return Ok(None) };
    if !settings::is_same_table(&old, table)? {
        return Ok(old.shape.map(|shape| Shape { schema_id: None, accepted: None, ..shape }));
    }
    fill_in(&mut old, table)?;
    Ok(old.shape)
}

/// The shape's columns, with ids that can be compared with those of `new`.
pub fn comparable(shape: &Shape, new: &[Field], table: &Table) -> Result<Vec<Field>> {
    let columns = load(&shape.columns)?;
    match shape.schema_id {
        Some(schema_id) => Ok(table.with_current_ids(schema_id, columns)?),
        None => Ok(numbered_by_name(&columns, new)),
    }
}

/// `new`, with every name that consumers may still hold values under. `None` if that adds none.
pub fn with_gone(old: &Shape, new: &[Field], checkpoint: &Checkpoint) -> Result<Option<Vec<Field>>> {
    let mut earlier = load(old.with_gone.as_ref().unwrap_or(&old.columns))?;
    // A key keeps its first names, and a null under one of them would wipe the consumer's key.
    let is_old_key = |field: &Field| {
        let is_key = checkpoint.settings.key.iter().any(|column| column.name == field.name);
        is_key && new.iter().all(|other| other.name != field.name)
    };
    earlier.retain(|field| !is_old_key(field));
    let all = laketail_changelog::shape::with_gone(new, &earlier);
    Ok((all != new).then_some(all))
}

/// Makes `checkpoint` owe the resend that another shard, whose shape is `other`, owed or had yet to come to.
pub fn take_over_resend(checkpoint: &mut Checkpoint, other: &Shape, resends: bool) -> Result<()> {
    let Some(own) = checkpoint.shape.clone() else { return Ok(()) };
    let all = with_gone(other, &load(own.with_gone.as_ref().unwrap_or(&own.columns))?, checkpoint)?;
    let with_gone = all.map(|fields| store(&fields)).transpose()?.or(own.with_gone.clone());
    let owes_resend = own.owes_resend || other.owes_resend || (resends && other.columns != own.columns);
    checkpoint.shape = Some(Shape { with_gone, owes_resend, ..own });
    Ok(())
}

/// Without a key, rows that were sent again would double.
pub fn owes_resend(checkpoint: &Checkpoint) -> bool {
    !checkpoint.settings.key.is_empty() && checkpoint.shape.as_ref().is_some_and(|shape| shape.owes_resend)
}

/// A reload or a repair pays a resend that was owed, since it then sends every row with the names that went away.
pub fn finish_repair(checkpoint: &mut Checkpoint) {
    let Some(shape) = &mut checkpoint.shape else { return };
    shape.accepted = None;
    if shape.owes_resend {
        shape.owes_resend = false;
        shape.with_gone = None;
    }
}

/// The paths of the names that went away, and were not yet sent as null.
pub fn gone_names(shape: &Shape) -> Result<Vec<String>> {
    let Some(with_gone) = &shape.with_gone else { return Ok(Vec::new()) };
    let gone = changes(&load(&shape.columns)?, &load(with_gone)?);
    Ok(gone.into_iter().map(|change| change.column).collect())
}

#[cfg(test)]
mod tests {
    use laketail_changelog::shape::Type;
    use serde_json::json;

    use super::*;

    #[test]
    fn columns_are_stored_as_the_manual_says() {
        let point = Type::Struct(vec![Field::new(3, "at", Type::Timestamp { nanos: false, utc: true })]);
        let fields = [
            Field::new(1, "price", Type::Decimal { precision: 9, scale: 2 }),
            Field::new(2, "points", Type::List(Box::new(point))),
            Field::new(4, "tags", Type::map(Type::String, Type::Long)),
        ];
        let stored = json!([
            {"id": 1, "name": "price", "type": {"decimal": {"precision": 9, "scale": 2}}},
            {"id": 2, "name": "points", "type": {"list": {"struct": [
                {"id": 3, "name": "at", "type": {"timestamp": {"nanos": false, "utc": true}}},
            ]}}},
            {"id": 4, "name": "tags", "type": {"map": [
                {"id": -1, "name": "key", "type": "string"}, {"id": -1, "name": "value", "type": "long"},
            ]}},
        ]);
        assert_eq!(*store(&fields).unwrap(), stored);
        assert_eq!(load(&stored).unwrap(), fields);
    }
}
