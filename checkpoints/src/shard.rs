//! What a checkpoint holds if its table is split among shards. `docs/checkpoints.md` says how they use it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::full::Checkpoint;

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
