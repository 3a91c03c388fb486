//! What the in-memory destination stores.

use std::collections::BTreeMap;

use laketail_changelog::Reason;
use laketail_pipeline::destination::{Batch, Counts};
use laketail_pipeline::shard::Shard;

/// A key and a value.
pub type Row = (i64, i64);

/// How often the value's column has been renamed.
pub type Name = u32;

pub fn column_name(name: Name) -> String {
    format!("value_{name}")
}

pub fn name_of(column: &str) -> Name {
    column.strip_prefix("value_").unwrap().parse().unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Create(Row),
    Update(Row, Row),
    Delete(Row),
    /// A reload's delete, which knows only the key.
    Stale(i64),
    /// A repair's create.
    Missing(Row),
}

impl Change {
    pub fn key(self) -> i64 {
        match self {
            Self::Create((key, _)) | Self::Update((key, _), _) | Self::Delete((key, _)) | Self::Missing((key, _)) => {
                key
            }
            Self::Stale(key) => key,
        }
    }
}

pub const PARTITIONS: i32 = 4;

pub fn partition_of(key: i64) -> i32 {
    (key % i64::from(PARTITIONS)) as i32
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Begin {
        step: u64,
    },
    Change {
        step: u64,
        ordinal: u64,
        change: Change,
    },
    End {
        step: u64,
        events: u64,
    },
    /// These three come only from a target with a schema log.
    Announced {
        reason: Reason,
        name: Name,
        was: Option<Name>,
    },
    Columns(Columns),
    Abandoned,
    /// The store keeps it apart from the table's events.
    Heartbeat(Heartbeat),
    /// The store puts it before each transaction's events, for a table that may have shards.
    From(Shard),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    pub commit: i64,
    pub step: u64,
    pub time_ms: i64,
}

/// What a step's events have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Columns {
    pub reason: Reason,
    pub commit: i64,
    pub name: Name,
    /// A bit for each name that is sent as null.
    pub nulls: u64,
}

/// The rows that a consumer has after these events.
pub fn live_rows(events: &[Event]) -> BTreeMap<i64, i64> {
    let mut rows = BTreeMap::new();
    for event in events {
        let Event::Change { change, .. } = *event else { continue };
        match change {
            Change::Create((key, value)) | Change::Missing((key, value)) | Change::Update(_, (key, value)) => {
                rows.insert(key, value)
            }
            Change::Delete((key, _)) | Change::Stale(key) => rows.remove(&key),
        };
    }
    rows
}

#[derive(Default)]
pub struct Events(pub Vec<Event>);

impl Batch for Events {
    fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn counts(&self) -> Counts {
        Counts::default()
    }

    /// An event weighs one byte, so a budget's chunk size is a count of events.
    fn bytes(&self) -> usize {
        self.0.len()
    }
}
