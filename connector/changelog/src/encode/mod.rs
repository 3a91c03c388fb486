//! Rows as JSON or Avro, written straight from their columns.

mod avro;
mod avro_versions;
mod changed;
mod connect;
mod json;
mod memo;
mod size;
mod writer;

use arrow_array::{ArrayRef, RecordBatch};
pub use avro::{avro_bytes, avro_long, avro_name};
pub use avro_versions::{keep_record_names, misread_field};
pub use changed::ChangedColumns;
use serde_json::Value;
pub use size::text_bytes;

use self::writer::{Object, Style, Writer};
use crate::View;
use crate::columns::Column;
use crate::schema::{Field, NO_ID, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Dates, times and decimals are text.
    Json,
    /// JSON as Kafka Connect's converter reads it, with Debezium's semantic types.
    Connect,
    /// Avro's binary encoding. Every field is a union with null.
    Avro,
}

impl Dialect {
    /// The schema of a view's rows, called `name`. Plain JSON has none.
    pub fn row_schema(self, view: &View, name: &str) -> Value {
        let is_key = |field: &Field| view.key.iter().any(|leaf| leaf.field.id == field.id);
        self.schema(name, &view.fields, &is_key)
    }

    /// The schema of a view's key, with its columns under `names`. It declares each type at its widest, so that
    /// promoting a column changes neither it nor any key's bytes.
    pub fn key_schema(self, view: &View, name: &str, names: &[String]) -> Value {
        let widest = |ty: &Type| match ty {
            Type::Int => Type::Long,
            Type::Decimal { scale, .. } => Type::Decimal { precision: 38, scale: *scale },
            other => other.clone(),
        };
        let fields: Vec<_> =
            names.iter().zip(&view.key).map(|(name, leaf)| Field::new(NO_ID, name, widest(&leaf.field.ty))).collect();
        self.schema(name, &fields, &|_| true)
    }

    fn style(self) -> &'static Style {
        match self {
            Self::Json => &json::STYLE,
            Self::Connect => &connect::STYLE,
            Self::Avro => &avro::STYLE,
        }
    }

    fn schema(self, name: &str, fields: &[Field], is_required: &dyn Fn(&Field) -> bool) -> Value {
        match self {
            Self::Json => Value::Null,
            Self::Connect => connect::schema(name, fields, is_required),
            Self::Avro => avro::schema(name, fields),
        }
    }
}

/// Writes the rows of one batch.
pub struct RowWriter<'a>(Object<'a>);

impl<'a> RowWriter<'a> {
    /// `rows` has the view's schema.
    pub fn new(view: &'a View, rows: &'a RecordBatch, dialect: Dialect) -> Self {
        Self(Object::of_fields(&view.fields, Column::all(rows.columns()), dialect.style()))
    }

    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        self.0.write(row, out);
    }

    pub fn write_column(&self, row: usize, column: usize, out: &mut Vec<u8>) {
        self.0.members[column].1.write(row, out);
    }
}

/// Writes a column's values as plain JSON, by row.
pub(crate) fn json_writer<'a>(ty: &Type, column: Column<'a>) -> impl Fn(usize, &mut Vec<u8>) + use<'a> {
    let writer = Writer::new(ty, column, &json::STYLE);
    move |row, out| writer.write(row, out)
}

/// How many NaNs the rows hold, at any depth. Kafka Connect cannot read one.
pub fn count_nans(rows: &RecordBatch) -> usize {
    Column::all(rows.columns()).iter().map(|column| connect::nans(column, 0..rows.num_rows())).sum()
}

/// The key columns of one batch.
pub struct Keys<'a> {
    view: &'a View,
    columns: Vec<ArrayRef>,
}

impl<'a> Keys<'a> {
    pub fn new(view: &'a View, rows: &RecordBatch) -> Self {
        Self { view, columns: view.key_columns(rows) }
    }

    /// Whether any key column is null in that row.
    #[doc(hidden)]
    pub fn has_null(&self, row: usize) -> bool {
        self.columns.iter().any(|column| column.is_null(row) || column.data_type().is_null())
    }

    /// Writes each row's key, with its columns under `names`.
    pub fn writer(&self, names: &[String], dialect: Dialect) -> RowWriter<'_> {
        let members = names.iter().zip(&self.view.key).map(|(name, leaf)| (&**name, &leaf.field.ty));
        RowWriter(Object::new(members, Column::all(&self.columns), dialect.style()))
    }
}
