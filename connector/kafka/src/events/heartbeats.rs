//! The records that tell a quiet table from a dead pipeline.
//!
//! They are plain JSON, since the tables that share their topic may differ in format.

use std::sync::Arc;

use laketail_checkpoints::{Messages, NewTopic, partition_for};
use laketail_pipeline::destination::{Counts, Heartbeat};
use serde_json::json;

use super::batch::Encoded;
use super::buffer::span;

pub struct HeartbeatRecords {
    topic: Arc<str>,
    partition: i32,
    table: String,
}

impl HeartbeatRecords {
    /// Only a table's last record matters. The active segment is never compacted, so it is rolled often.
    pub fn new_topic(name: &str, slots: Option<i32>) -> NewTopic {
        let mut topic = NewTopic::new(name, slots);
        topic.settings.insert("cleanup.policy".into(), "compact".into());
        topic.preferred.insert("segment.ms".into(), "600000".into());
        topic
    }

    /// With a partition for each slot, a table's partition is its slot's. A worker that dies within a transaction then
    /// holds up no other's heartbeats.
    pub fn new(topic: &str, partitions: i32, table: &str) -> Self {
        Self { topic: topic.into(), partition: partition_for(table.as_bytes(), partitions), table: table.into() }
    }

    /// It must be committed after the events that it vouches for, and not with them. A transaction's markers reach its
    /// partitions at different times, but the coordinator begins an id's next transaction only once all are written.
    pub fn record(&self, Heartbeat { commit, step, time_ms }: &Heartbeat) -> Encoded {
        let value = json!({"table": self.table, "commit": commit, "step": step, "ts_ms": time_ms}).to_string();
        let mut messages = Messages::new(self.topic.clone(), 1);
        let key = span(&mut messages.bytes, |out| out.extend(self.table.bytes()));
        let value = span(&mut messages.bytes, |out| out.extend(value.bytes()));
        messages.push(self.partition, Some(key), Some(value));
        Encoded::new(messages, Counts::default(), Vec::new())
    }
}
