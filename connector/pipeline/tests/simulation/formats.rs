//! Writes the same files and commits as an Iceberg table or as a Delta table.

use std::collections::HashMap;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::events::{Name, Row, column_name};
use crate::writer::{Cell, Entry, Format, Lake, data, field};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Append,
    Overwrite,
    /// New files with the same rows.
    Compact,
}

pub trait TableWriter {
    fn location(&self) -> String;

    /// Gives the file's path.
    fn write_file(&mut self, rows: &[Row]) -> String;

    /// Gives the commit's id.
    fn commit(&mut self, operation: Operation, removed: &[String], added: &[String]) -> i64;

    /// Gives the id of the commit that it takes, if it takes one.
    fn rename_column(&mut self, name: Name) -> Option<i64>;

    /// False if the format has no rollback.
    fn roll_back(&mut self, _commit: i64) -> bool {
        false
    }
}

fn cells(rows: &[Row]) -> Vec<Vec<Cell>> {
    rows.iter().map(|(key, value)| vec![Cell::Long(*key), Cell::Long(*value)]).collect()
}

pub struct Iceberg {
    lake: Lake,
    entries: HashMap<String, Entry>,
}

impl Iceberg {
    fn fields(name: Name) -> [Value; 2] {
        [field(1, "id", "long"), field(2, &column_name(name), "long")]
    }

    pub fn new() -> Self {
        Self { lake: Lake::new(&Self::fields(0)), entries: HashMap::new() }
    }
}

impl TableWriter for Iceberg {
    fn location(&self) -> String {
        self.lake.path("")
    }

    fn write_file(&mut self, rows: &[Row]) -> String {
        let entry = self.lake.file(Format::Parquet, &Self::fields(0), &cells(rows));
        let path = entry.path.clone();
        self.entries.insert(path.clone(), entry);
        path
    }

    fn commit(&mut self, operation: Operation, removed: &[String], added: &[String]) -> i64 {
        let entries = |paths: &[String]| paths.iter().map(|path| self.entries[path].clone()).collect::<Vec<_>>();
        let name = match operation {
            Operation::Append => "append",
            Operation::Overwrite => "overwrite",
            Operation::Compact => "replace",
        };
        self.lake.commit(name, &entries(removed), &entries(added))
    }

    fn rename_column(&mut self, name: Name) -> Option<i64> {
        self.lake.set_schema(&Self::fields(name));
        self.lake.publish();
        None
    }

    fn roll_back(&mut self, commit: i64) -> bool {
        self.lake.set_head(commit);
        true
    }
}

pub struct Delta {
    folder: TempDir,
    files: usize,
    versions: i64,
}

impl Delta {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join("_delta_log")).unwrap();
        Self { folder, files: 0, versions: 0 }
    }

    /// Column mapping begins with the first rename.
    fn declarations(name: Name) -> Vec<Value> {
        let column = |id: i32, name: &str, physical: &str| {
            let metadata = json!({"delta.columnMapping.id": id, "delta.columnMapping.physicalName": physical});
            json!({"name": name, "type": "long", "nullable": true, "metadata": metadata})
        };
        let fields = [column(1, "id", "id"), column(2, &column_name(name), &column_name(0))];
        let schema = json!({"type": "struct", "fields": fields}).to_string();
        let configuration = json!({"delta.columnMapping.mode": if name == 0 { "none" } else { "name" }});
        let metadata =
            json!({"id": "t", "schemaString": schema, "partitionColumns": [], "configuration": configuration});
        vec![json!({"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}), json!({"metaData": metadata})]
    }

    /// Gives its version.
    fn write_entry(&mut self, actions: &[Value]) -> i64 {
        let version = self.versions;
        let text: String = actions.iter().map(|action| format!("{action}\n")).collect();
        std::fs::write(self.folder.path().join(format!("_delta_log/{version:020}.json")), text).unwrap();
        self.versions += 1;
        version
    }
}

impl TableWriter for Delta {
    fn location(&self) -> String {
        self.folder.path().display().to_string()
    }

    /// Names are scattered, so that path order is not the order of writing.
    fn write_file(&mut self, rows: &[Row]) -> String {
        self.files += 1;
        let name = format!("{:05}.parquet", self.files * 38_197 % 100_000);
        let fields = ["id", &column_name(0)].map(|name| json!({"name": name, "type": "long"}));
        std::fs::write(self.folder.path().join(&name), data::file(Format::Parquet, &fields, &cells(rows))).unwrap();
        name
    }

    fn commit(&mut self, operation: Operation, removed: &[String], added: &[String]) -> i64 {
        let file = |path: &String| {
            let size = self.folder.path().join(path).metadata().unwrap().len();
            json!({"path": path, "size": size, "partitionValues": {}, "dataChange": operation != Operation::Compact})
        };
        let mut actions = if self.versions == 0 { Self::declarations(0) } else { Vec::new() };
        actions.extend(removed.iter().map(|path| json!({"remove": file(path)})));
        actions.extend(added.iter().map(|path| json!({"add": file(path)})));
        self.write_entry(&actions)
    }

    fn rename_column(&mut self, name: Name) -> Option<i64> {
        Some(self.write_entry(&Self::declarations(name)))
    }
}
