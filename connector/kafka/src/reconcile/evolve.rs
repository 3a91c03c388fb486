//! Applies a table's schema changes, which yield no events, to a row that an older event carried.

use std::collections::HashMap;

use laketail_changelog::shape::Type;
use laketail_changelog::{FullChoice, Table};

use super::decode::Sent;
use super::rows::{Shape, Value, by_id};

pub struct Evolution<'a> {
    shape: &'a Shape<'a>,
    /// The value of each column in rows that are older than it.
    defaults: Value,
    /// Each schema's id, with the first step that had it.
    ids: &'a [(u64, i32)],
    /// The columns of those that the table still lists.
    schemas: HashMap<i32, Type>,
}

impl<'a> Evolution<'a> {
    pub fn new(
        shape: &'a Shape<'a>,
        defaults: Value,
        ids: &'a [(u64, i32)],
        table: &Table,
        choice: &FullChoice,
    ) -> Self {
        let columns = |id: i32| Some((id, Type::Struct(table.view_full(Some(id), choice).ok()?.fields().into())));
        Self { shape, defaults, ids, schemas: ids.iter().filter_map(|(_, id)| columns(*id)).collect() }
    }

    /// Whether the row's bytes mean what they would in the current schema.
    pub fn is_current(&self, sent: Sent) -> bool {
        self.schema_of(sent) == Some(&self.shape.ty) && sent.head.layout.is_like(&self.shape.layout)
    }

    /// The row in the current schema. `None` if its bytes are no row.
    pub fn apply(&self, sent: Sent) -> Option<Value> {
        let layout = &sent.head.layout;
        let evolve = |old: &Type| Some(by_id(layout.read(sent.row, old)?, old, &self.shape.ty, &self.defaults));
        match self.schema_of(sent) {
            Some(old) => evolve(old),
            // The table has forgotten the schema, so the columns go by their names.
            None => {
                let names = layout.names(sent.row)?;
                let known = self.shape.fields().iter().filter(|field| names.contains(&field.name));
                evolve(&Type::Struct(known.cloned().collect()))
            }
        }
    }

    fn schema_of(&self, sent: Sent) -> Option<&Type> {
        self.schemas.get(&schema_at(self.ids, sent.step)?)
    }
}

pub fn schema_at(ids: &[(u64, i32)], step: u64) -> Option<i32> {
    ids.iter().rev().find(|(since, _)| *since <= step).map(|(_, id)| *id)
}
