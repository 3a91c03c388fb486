//! Log checkpoints: classic, in several parts, and v2 with sidecars.

use arrow_array::Array;
use serde::Deserialize;

use super::action::{self, Action, decoded, located};
use crate::encode::{Dialect, RowWriter};
use crate::error::Flaw;
use crate::naming::{Alias, Naming};
use crate::plan::{DataFile, FileFormat, StoredFile};
use crate::read::Reader;
use crate::schema::{Field, Type};
use crate::storage::{File, Storage};
use crate::{Error, ErrorKind, FullChoice, Result, View};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Definition,
    Files,
}

/// What `_last_checkpoint` says of one checkpoint. It is written apart from it, and may be stale or wrong.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hint {
    pub version: i64,
    pub num_of_add_files: u64,
}

impl Hint {
    /// `None` if it is missing or damaged, or has no count.
    pub fn read(storage: &Storage, log: &str) -> Result<Option<Self>> {
        let parse = |file: File| file.explain(|| Ok(serde_json::from_reader(file.read_through())?));
        let file = storage.open_if_there(&format!("{log}/_last_checkpoint"));
        match file.and_then(|file| file.map(parse).transpose()) {
            Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Interrupted) => Err(error),
            hint => Ok(hint.unwrap_or(None)),
        }
    }
}

/// `parts` are file names in `log`. A checkpoint's removes only tell VACUUM what to spare, and are left out.
pub(super) fn read(
    storage: &Storage,
    log: &str,
    parts: &[String],
    wanted: Wanted,
    each: &mut dyn FnMut(Action),
) -> Result<()> {
    let Some(first) = parts.first() else { return Ok(()) };
    let mut sidecars = Vec::new();
    let (mut has_protocol, mut has_metadata) = (false, false);
    for part in parts {
        read_file(storage, &format!("{log}/{part}"), wanted, &mut |mut action| {
            sidecars.extend(action.sidecar.take().filter(|_| wanted == Wanted::Files));
            has_protocol |= action.protocol.is_some();
            has_metadata |= action.meta_data.is_some();
            each(Action { remove: None, ..action });
        })?;
    }
    // Otherwise a valid file with no rows would read as a table with no files.
    if !has_protocol || !has_metadata {
        return Err(Error::corrupt(&format!("{log}/{first}"), "the checkpoint has no protocol or no metaData action"));
    }
    let folder = format!("{log}/_sidecars");
    sidecars.iter().try_for_each(|sidecar| read_file(storage, &located(&folder, &decoded(&sidecar.path)), wanted, each))
}

/// Parquet rows go by way of JSON, so that one parser reads every action.
fn read_file(storage: &Storage, path: &str, wanted: Wanted, each: &mut dyn FnMut(Action)) -> Result<()> {
    if path.ends_with(".json") {
        return action::read(storage.open(path)?).try_for_each(|action| action.map(&mut *each));
    }
    let fields = columns(wanted);
    let (view, naming) = (View::new(&fields, &[], &FullChoice::default())?, by_name(&fields));
    let stored = StoredFile { path: path.into(), format: FileFormat::Parquet, bytes: 0, rows: 0 };
    let (file, mut json) = (
        DataFile {
            stored,
            recorded_rows: None,
            partition: Vec::new(),
            first_row_id: None,
            naming: None,
            is_ruled_out_as_recorded: false,
        },
        Vec::new(),
    );
    for batch in Reader::for_metadata(storage, &naming).data(&file, &fields) {
        let batch = batch?;
        let writer = RowWriter::new(&view, &batch, Dialect::Json);
        for row in (0..batch.num_rows()).filter(|row| batch.columns().iter().any(|column| column.is_valid(*row))) {
            json.clear();
            writer.write(row, &mut json);
            each(Action::parse(&json).map_err(|Flaw(cause)| Error::corrupt(path, cause))?);
        }
    }
    Ok(())
}

fn columns(wanted: Wanted) -> Vec<Field> {
    fn fields<const N: usize>(members: [(&str, Type); N]) -> Vec<Field> {
        members.into_iter().zip(1..).map(|((name, ty), id)| Field::new(id, name, ty)).collect()
    }
    let (texts, map) = (|| Type::List(Box::new(Type::String)), || Type::map(Type::String, Type::String));
    let protocol = Type::Struct(fields([("minReaderVersion", Type::Int), ("readerFeatures", texts())]));
    if wanted == Wanted::Definition {
        let metadata = [
            ("id", Type::String),
            ("schemaString", Type::String),
            ("partitionColumns", texts()),
            ("configuration", map()),
        ];
        return fields([("metaData", Type::Struct(fields(metadata))), ("protocol", protocol)]);
    }
    let vector = fields([
        ("storageType", Type::String),
        ("pathOrInlineDv", Type::String),
        ("offset", Type::Int),
        ("sizeInBytes", Type::Int),
        ("cardinality", Type::Long),
    ]);
    let add = fields([
        ("path", Type::String),
        ("deletionVector", Type::Struct(vector)),
        ("partitionValues", map()),
        ("size", Type::Long),
        ("stats", Type::String),
    ]);
    let sidecar = fields([("path", Type::String)]);
    let metadata = Type::Struct(fields([("id", Type::String)]));
    fields([
        ("add", Type::Struct(add)),
        ("sidecar", Type::Struct(sidecar)),
        ("protocol", protocol),
        ("metaData", metadata),
    ])
}

fn by_name(fields: &[Field]) -> Naming {
    fn alias(field: &Field) -> Alias {
        let inner =
            if let Type::Struct(members) = &field.ty { members.iter().map(alias).collect() } else { Vec::new() };
        Alias { id: Some(field.id), names: vec![field.name.clone()], stored_id: None, inner }
    }
    Naming { aliases_only: true, aliases: Some(fields.iter().map(alias).collect()), ..Naming::default() }
}
