//! How a worker tells other processes that a table has stopped.
//!
//! A slot's notices are the metadata of the offset that its owner commits in the consumer group. That takes no
//! transaction, which a stopped table may be unable to make, and leaves the checkpoints alone. Whoever opens the
//! slot next clears them.

use rdkafka::TopicPartitionList;
use serde::{Deserialize, Serialize};

use crate::cluster::TIMEOUT;
use crate::{Checkpoint, Result, Store};

/// The brokers' default for `offset.metadata.max.bytes`.
const LIMIT_BYTES: usize = 4096;

/// Why a table has stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub table: String,
    at: String,
    pub reason: String,
}

impl Notice {
    pub fn new(table: &str, at: Option<&Checkpoint>, reason: String) -> Self {
        Self { table: table.into(), at: place(at), reason }
    }

    /// False once the checkpoint has moved.
    pub fn holds_at(&self, checkpoint: Option<&Checkpoint>) -> bool {
        self.at == place(checkpoint)
    }
}

fn place(checkpoint: Option<&Checkpoint>) -> String {
    let Some(Checkpoint { step, position, unfinished, .. }) = checkpoint else { return String::new() };
    let commit = position.as_ref().map_or("", |position| &position.commit);
    format!("{step} {commit} {}", unfinished.as_ref().map_or(0, |step| step.sent))
}

/// To fit, reasons are cut short, and then tables are left out.
pub(crate) fn encode(mut notices: Vec<Notice>) -> String {
    let mut longest = LIMIT_BYTES;
    loop {
        let text = serde_json::to_string(&notices).unwrap_or_default();
        if text.len() <= LIMIT_BYTES {
            return text;
        }
        if longest == 0 {
            notices.pop();
        }
        longest /= 2;
        notices.iter_mut().for_each(|notice| notice.reason.truncate(notice.reason.floor_char_boundary(longest)));
    }
}

impl Store {
    /// Those of every slot.
    pub fn notices(&self) -> Result<Vec<Notice>> {
        let cluster = self.cluster();
        let config = cluster.connection.consumer_config(&self.pipeline, &[]);
        let consumer = cluster.connection.consumer(&config)?;
        let mut slots = TopicPartitionList::new();
        slots.add_partition_range(&self.topic, 0, self.slots - 1);
        consumer
            .committed(&mut slots, TIMEOUT)
            .map_err(|error| cluster.explain(&format!("read the offsets of the group {}", self.pipeline), error))?;
        let decode = |text: &str| serde_json::from_str::<Vec<Notice>>(text).unwrap_or_default();
        Ok(slots.elements().iter().flat_map(|slot| decode(slot.metadata())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(tables: usize) -> Vec<Notice> {
        let text = encode((0..tables).map(|n| Notice::new(&format!("db.t{n}"), None, "é".repeat(500))).collect());
        assert!(text.len() <= LIMIT_BYTES);
        serde_json::from_str(&text).unwrap()
    }

    #[test]
    fn reasons_are_cut_before_tables_are_left_out() {
        assert_eq!(round_trip(2)[1].reason, "é".repeat(500));
        assert_eq!(round_trip(50).len(), 50);
        assert!((50..500).contains(&round_trip(500).len()));
    }
}
