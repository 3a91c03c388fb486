//! Columns as a checkpoint stores them.

use std::sync::Arc;

use laketail_changelog::ColumnRef;
use laketail_changelog::shape::Field;
use laketail_checkpoints::Column;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};

pub(super) fn column(ColumnRef { id, name, type_name }: ColumnRef) -> Column {
    Column { id, name, type_name }
}

pub(super) fn column_ref(column: &Column) -> ColumnRef {
    ColumnRef { id: column.id, name: column.name.clone(), type_name: column.type_name.clone() }
}

pub fn store(fields: &[Field]) -> Result<Arc<Value>> {
    serde_json::to_value(fields).map(Arc::new).map_err(|_| Error::bug())
}

pub fn load(stored: &Value) -> Result<Vec<Field>> {
    Vec::deserialize(stored).map_err(|cause| {
        Error::decision(format!("its checkpoint's columns cannot be read ({cause})"))
            .with_advice("Run the release that wrote it, or a later one")
    })
}

/// A wider integer or decimal prints the same. A float that became a double, or a date a timestamp, does not.
pub fn printed_as(type_name: &str) -> &str {
    match type_name.strip_prefix("decimal(").and_then(|rest| rest.split_once(',')) {
        Some((_, scale)) => scale,
        None if type_name == "int" => "long",
        None => type_name,
    }
}
