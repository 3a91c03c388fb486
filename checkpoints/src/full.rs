//! The checkpoint with every field that is stored. The public [`crate::Checkpoint`] cannot gain one.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Column, Error, Position, Result, Settings, Source, Unfinished};

/// A slot's checkpoints, by table. One that cannot be understood stops only its own table.
pub type Checkpoints = HashMap<String, Result<Checkpoint>>;

/// [`crate::Checkpoint`] documents the fields that both have. A reader may ignore and drop the others, except those
/// that raise the record's [`version`](Self::version).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub step: u64,
    #[serde(deserialize_with = "Option::deserialize")]
    pub position: Option<Position>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub unfinished: Option<Unfinished>,
    pub source: Source,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schemas: Vec<(u64, i32)>,
    pub settings: Settings,
    #[serde(default, skip_serializing_if = "Identities::is_empty")]
    pub identities: Identities,
    /// Where the unfinished step resumes reading, if it only adds rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bookmark: Option<Bookmark>,
    /// The unfinished step's count holds for its rows as they are read since version 0.1.0, which misread some.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub corrected: bool,
    /// The key came from identifier fields, so it holds with no `--key` once the table has lost them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub implied_key: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
    /// Of an unfinished step whose reason is `repair`. `None` is a reload, which can also stand in for either kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Repair>,
    /// What the latest step took for a change. `None` is every column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compared: Option<Compared>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redaction: Option<Redaction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Sharding>,
}

impl Checkpoint {
    /// The versions of the record that this release reads.
    pub const VERSIONS: RangeInclusive<u64> = 1..=2;

    /// The version that its record needs. It is 2 only with a setting that a reader of version 1 would ignore, and so
    /// send wrong events.
    pub fn version(&self) -> u64 {
        if self.redaction.is_some() || self.shard.is_some() { 2 } else { 1 }
    }

    /// Says why a record of `version` cannot be read, if it cannot.
    pub fn check_version(version: u64) -> Result<()> {
        if Self::VERSIONS.contains(&version) {
            return Ok(());
        }
        Err(Error::Checkpoints(format!(
            "its checkpoint has version {version}, and this laketail knows versions up to {}. Run the release that \
             wrote it, or a later one",
            Self::VERSIONS.end()
        )))
    }
}

/// The columns that are excluded or masked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Redaction {
    pub columns: Vec<RedactedColumn>,
    /// Tells one secret from another, and does not give it away. `None` if no column is hashed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_fingerprint: Option<String>,
    /// The Iceberg schema or Delta version up to which the columns' names have been followed.
    pub followed_to: i64,
    /// The events of this step and of earlier ones were made under other settings.
    pub after_step: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RedactedColumn {
    pub treatment: Treatment,
    /// It is any field that has one of these names, or the id of one of `fields`.
    pub names: Vec<String>,
    pub fields: Vec<Column>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Treatment {
    Exclude,
    Null,
    Hash,
}

/// The columns of the table's events so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// `None` if they are those of an earlier table of this name, so that only their names mean anything.
    pub schema_id: Option<i32>,
    /// A list of fields, each with its id, name and type.
    pub columns: Arc<Value>,
    /// The same, with the names that went away and were not yet sent as null.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with_gone: Option<Arc<Value>>,
    /// The schema topic whose last record of the table has these columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub announced_in: Option<String>,
    /// A schema that an operator has let the table move to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<i32>,
    /// Every row is yet to be sent again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owes_resend: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    /// Only what differs between the target and the table.
    Differences,
    /// Every row and no delete, after a schema change.
    Resend,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compared {
    AllBut(Vec<Column>),
    Only(Vec<Column>),
}

/// Tells what the events went to from a replacement of the same name. What is absent is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identities {
    /// The id that the destination gave the topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_schema: Option<RegisteredSchema>,
    /// The schema of the latest step's values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_schema: Option<RegisteredSchema>,
}

impl Identities {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A registry's id, with a hash of the schema that it stood for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegisteredSchema {
    pub id: u32,
    pub fingerprint: String,
}

/// The step's data files that sort before `path` gave `changes` changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    pub path: String,
    pub changes: u64,
}

/// What a checkpoint holds if its table is split among shards.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sharding {
    pub index: u32,
    pub count: u32,
    /// The step after which these shards began together. Records of another generation count for nothing.
    pub generation: u64,
    /// Of shard 0: what the others begin from, until all of them have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Arc<Checkpoint>>,
    /// Of shard 0, while it halts the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<Handover>,
    /// It may not go on until shard 0 has ended the handover that it began at this step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halted_by: Option<u64>,
    /// Of shard 0, the table's last heartbeat. Of another, the last that it could have sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat: Option<Heartbeat>,
    /// Of a table with no key: where this shard last went on to another schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// For the partitions whose earlier shards numbered their steps otherwise than the checkpoint's `schemas` say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_schemas: Vec<EarlierSchemas>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    /// How many shards there may be so far.
    pub shards: u32,
    /// An operator has moved the table, so it does not matter where they are.
    pub is_restart: bool,
}

/// Says that every change up to `commit` is committed, and that the table had no later commit at `time_ms`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub commit: String,
    /// The number of the last finished step.
    pub step: u64,
    pub time_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// It counts the generation's turns, from 1.
    pub number: u64,
    pub from: String,
    pub schema_id: i32,
}

/// Stands for the checkpoint's `schemas` up to its generation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierSchemas {
    pub partitions: Vec<i32>,
    pub schemas: Vec<(u64, i32)>,
}

impl From<crate::Checkpoint> for Checkpoint {
    fn from(crate::Checkpoint { step, position, unfinished, source, schemas, settings }: crate::Checkpoint) -> Self {
        Self { step, position, unfinished, source, schemas, settings, ..Self::default() }
    }
}

impl From<Checkpoint> for crate::Checkpoint {
    fn from(Checkpoint { step, position, unfinished, source, schemas, settings, .. }: Checkpoint) -> Self {
        Self { step, position, unfinished, source, schemas, settings }
    }
}
