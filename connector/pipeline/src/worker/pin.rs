//! Keeps a tag on a table's checkpoint. Each move is a commit, so it moves seldom.

use std::time::{Duration, Instant};

use laketail_changelog::{State, Table};

use crate::error::Result;
use crate::shard::Shard;
use crate::{policy, telemetry};

const PREFIX: &str = "laketail.";
const RETRY: Duration = Duration::from_secs(5);

/// It must only be given what committed checkpoints need: a tag ahead of the checkpoint would let its snapshot expire.
pub struct Pin {
    tag: String,
    interval: Duration,
    /// The snapshot that the tag is on.
    snapshot: Option<i64>,
    not_before: Instant,
}

impl Pin {
    pub fn new(pipeline: &str, interval: Duration) -> Self {
        let tag = format!("{PREFIX}{}", pipeline.strip_prefix(PREFIX).unwrap_or(pipeline));
        Self { tag, interval, snapshot: None, not_before: Instant::now() }
    }

    /// A move that fails for now holds up no events.
    pub fn move_if_due(
        &mut self,
        table: &Table,
        shard: Shard,
        needed: impl FnOnce() -> Result<Option<State>>,
    ) -> Result<()> {
        if Instant::now() < self.not_before {
            return Ok(());
        }
        // Only the destination knows where the other shards are, so it is asked no more often than the tag may move.
        if !shard.is_whole() {
            self.not_before = Instant::now() + self.interval;
        }
        match needed().and_then(|needed| self.move_now(table, needed)) {
            Err(error) if policy::may_pass(error.kind()) => {
                telemetry::retrying(&error.in_table(table.name()), RETRY);
                self.not_before = Instant::now() + RETRY;
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub fn move_now(&mut self, table: &Table, needed: Option<State>) -> Result<()> {
        let needed = needed.and_then(|state| state.commit);
        if let Some(snapshot) = needed.filter(|_| needed != self.snapshot) {
            table.set_tag(&self.tag, snapshot)?;
            self.snapshot = needed;
            self.not_before = Instant::now() + self.interval;
        }
        Ok(())
    }
}
