//! A table that makes random commits, and remembers each version of itself.

use fastrand::Rng;
use laketail_changelog::Catalog;
use laketail_pipeline::clock::now_ms;

use crate::events::{Name, Row};
use crate::formats::{Delta, Iceberg, Operation, TableWriter};
use crate::model::{Load, Version};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Its columns never change, and it is followed with the defaults.
    Plain,
    /// Its column is renamed now and then. It has a schema log, and is sent again.
    Renamed,
    /// The same, and its commits settle.
    Settling,
    /// It is renamed and rolled back, and its count of shards changes.
    Sharded,
}

pub struct Table {
    pub kind: Kind,
    pub name: Name,
    /// What a process that starts now is given.
    pub shards: u32,
    pub id: String,
    pub location: String,
    pub versions: Vec<Version>,
    pub reloads: Vec<Load>,
    writer: Box<dyn TableWriter>,
    keys_made: i64,
    rng: Rng,
}

impl Table {
    pub fn new(kind: Kind, mut rng: Rng) -> Self {
        let writer: Box<dyn TableWriter> = if rng.bool() { Box::new(Iceberg::new()) } else { Box::new(Delta::new()) };
        let location = writer.location();
        let mut table = Self {
            kind,
            name: 0,
            shards: if kind == Kind::Sharded { 2 } else { 1 },
            id: String::new(),
            location,
            versions: Vec::new(),
            reloads: Vec::new(),
            writer,
            keys_made: 0,
            rng,
        };
        let rows = table.new_rows(40);
        table.replace(Operation::Append, Vec::new(), rows);
        table.id = Catalog::new(0).name_of(&table.location).unwrap().to_string();
        table
    }

    pub fn head(&self) -> &Version {
        self.versions.last().unwrap()
    }

    pub fn change(&mut self) {
        if self.kind == Kind::Sharded && self.versions.len() > 1 && self.rng.u8(..4) == 0 {
            let earlier = self.versions[self.versions.len() - 2].clone();
            if self.writer.roll_back(earlier.commit) {
                return self.versions.push(Version { written_ms: now_ms(), ..earlier });
            }
        }
        if self.kind == Kind::Plain || self.rng.u8(..4) > 0 {
            return self.commit();
        }
        self.name += 1;
        if let Some(commit) = self.writer.rename_column(self.name) {
            self.versions.push(Version { commit, written_ms: now_ms(), ..self.head().clone() });
        }
    }

    pub fn commit(&mut self) {
        let mut files: Vec<_> = self.head().files.clone().into_iter().collect();
        self.rng.shuffle(&mut files);
        files.truncate(self.rng.usize(1..=3));
        let (paths, rows): (Vec<String>, Vec<Vec<Row>>) = files.into_iter().unzip();
        let count = self.rng.usize(1..20);
        match self.rng.u8(..10) {
            0..4 => {
                let rows = self.new_rows(count);
                self.replace(Operation::Append, Vec::new(), rows);
            }
            4 => self.replace(Operation::Compact, paths, rows.concat()),
            _ => {
                let mut rows: Vec<Row> = rows.concat().into_iter().filter_map(|row| self.edit(row)).collect();
                rows.extend(self.new_rows(count / 4 + 1));
                self.replace(Operation::Overwrite, paths, rows);
            }
        }
    }

    /// Keys are scattered, so that key order is not the order of writing.
    fn new_rows(&mut self, count: usize) -> Vec<Row> {
        let first = self.keys_made;
        self.keys_made += count as i64;
        (first..self.keys_made).map(|number| (number * 7919 % 10_007, 0)).collect()
    }

    fn edit(&mut self, (key, value): Row) -> Option<Row> {
        match self.rng.u8(..3) {
            0 => None,
            1 => Some((key, value + 1)),
            _ => Some((key, value)),
        }
    }

    fn replace(&mut self, operation: Operation, removed: Vec<String>, rows: Vec<Row>) {
        let mut files = self.versions.last().map(|version| version.files.clone()).unwrap_or_default();
        files.retain(|path, _| !removed.contains(path));
        let mut added = Vec::new();
        for rows in rows.chunks(self.rng.usize(5..15)) {
            let path = self.writer.write_file(rows);
            files.insert(path.clone(), rows.to_vec());
            added.push(path);
        }
        let commit = self.writer.commit(operation, &removed, &added);
        self.versions.push(Version { commit, written_ms: now_ms(), files });
    }
}
