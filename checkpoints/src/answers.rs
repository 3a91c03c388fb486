//! What the brokers tell of their groups, rights, topics and records.

use crate::client_id::unlabelled;

/// A worker, as the brokers see it.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its `client.id` and its address, as in `laketail@10.0.0.7`.
    pub name: String,
    /// What it [joined](Membership::join) with.
    pub label: String,
    pub slots: Vec<i32>,
}

impl Member {
    pub(crate) fn new(client_id: &str, host: &str, slots: Vec<i32>) -> Self {
        let (client, label) = unlabelled(client_id);
        Self { name: format!("{client}@{}", host.trim_start_matches('/')), label: label.into(), slots }
    }
}

/// An operation in Kafka's ACLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
}

/// Tells a topic from one that had its name before, and from itself with fewer partitions.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicIdentity {
    /// As Kafka's own tools print it. `None` where the brokers give topics no id.
    pub id: Option<String>,
    pub partitions: i32,
}

pub struct Record<'a> {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}
