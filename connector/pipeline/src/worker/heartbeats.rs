//! Decides when a table has a heartbeat, and what that says.
//!
//! A poll notes the head that it found, and the time before it asked. Once the stored checkpoint is at that head, the two
//! are a heartbeat. So a table that is never idle has heartbeats too, and one that is stuck or stopped has none.
//!
//! A heartbeat speaks only of a checkpoint that is committed already. It never shares a transaction with the events that
//! it vouches for, since a destination may show one transaction's parts at different times.

use std::time::{Duration, Instant};

use laketail_changelog::{Reason, Table};
use laketail_checkpoints::full::Checkpoint;

use super::siblings::Siblings;
use crate::checkpoint::shape;
use crate::clock::now_ms;
use crate::config::TableOptions;
use crate::destination::{Destination, Heartbeat};
use crate::error::Result;
use crate::shard::Shard;

pub struct Heartbeats {
    interval: Duration,
    /// The first poll from this time on gives the next heartbeat.
    due: Instant,
    /// When the table was last asked for its head.
    asked: Moment,
    /// What the next heartbeat waits for.
    seen: Option<Head>,
}

/// One moment, by the worker's clock and by the calendar.
#[derive(Clone, Copy)]
struct Moment {
    instant: Instant,
    ms: i64,
}

/// No commit that was made before `asked` comes after this one.
struct Head {
    commit: String,
    asked: Moment,
}

impl Heartbeats {
    /// Call it before the table is opened, which is the first look at its head.
    pub fn new(interval: Duration, now: Instant) -> Self {
        Self { interval, due: now, asked: Moment { instant: now, ms: now_ms() }, seen: None }
    }

    /// When the table must be polled, however seldom it is otherwise. `None` while a heartbeat waits for its commit.
    pub fn poll_due(&self) -> Option<Instant> {
        self.seen.is_none().then_some(self.due)
    }

    /// Call it before the table is refreshed. A later time could pass a commit that the answer lacks.
    pub fn before_refresh(&mut self, now: Instant) {
        self.asked = Moment { instant: now, ms: now_ms() };
    }

    pub fn after_poll(&mut self, table: &Table, options: &TableOptions) -> Result<()> {
        if self.asked.instant >= self.due {
            self.seen = Some(Head { commit: table.resolve(&options.head())?.to_string(), asked: self.asked });
        }
        Ok(())
    }

    /// The heartbeat to send now, if there is one. `committed` is the table's stored checkpoint.
    pub fn ready(&self, committed: &Checkpoint) -> Option<Heartbeat> {
        let Head { commit, asked } = self.seen.as_ref()?;
        let is_at_head = committed.position.as_ref().is_some_and(|position| position.commit == *commit);
        // A reload or a resend may lead to the very commit that the checkpoint is at.
        let owes_events = committed.unfinished.is_some() || shape::owes_resend(committed);
        (is_at_head && !owes_events).then(|| Heartbeat {
            commit: commit.clone(),
            step: committed.step,
            time_ms: asked.ms,
        })
    }

    /// The heartbeat that was ready is on its way.
    pub fn sent(&mut self) {
        if let Some(Head { asked, .. }) = self.seen.take() {
            self.due = asked.instant + self.interval;
        }
    }
}

/// The heartbeat to send for the table, now that `own` is true of this follower's part of it.
///
/// Each other shard only notes its own in `ahead`, which is then committed. Shard 0 sends what is true of them all, if that
/// is newer than what it last sent.
pub fn of_table<D: Destination>(
    own: Heartbeat,
    ahead: &mut Checkpoint,
    siblings: &Siblings<D>,
    table: &Table,
) -> Result<Option<Heartbeat>> {
    let shard = Shard::of(ahead);
    if shard.is_whole() {
        return Ok(Some(own));
    }
    let beat = match shard.is_first() {
        true => siblings.heartbeats(ahead)?.and_then(|others| of_all_shards(&[others, vec![own]].concat(), table)),
        false => Some(own),
    };
    let (Some(beat), Some(sharding)) = (beat, &mut ahead.shard) else { return Ok(None) };
    if sharding.heartbeat.as_ref().is_some_and(|last| last.time_ms >= beat.time_ms) {
        return Ok(None);
    }
    sharding.heartbeat = Some(beat.clone());
    Ok(shard.is_first().then_some(beat))
}

/// What is true of a table if each of `beats` is true of one of its shards. `None` if they are not all on their way to
/// one commit, as after a rollback, or if this cannot be told yet.
fn of_all_shards(beats: &[Heartbeat], table: &Table) -> Option<Heartbeat> {
    let oldest = beats.iter().min_by_key(|beat| beat.time_ms)?;
    // The times are those of several clocks, and of questions that took their time. Only ancestry is sure.
    let has_passed = |beat: &Heartbeat| beat.commit == oldest.commit || leads_to(table, &oldest.commit, &beat.commit);
    let step = beats.iter().map(|beat| beat.step).min()?;
    beats.iter().all(has_passed).then(|| Heartbeat { step, ..oldest.clone() })
}

fn leads_to(table: &Table, from: &str, to: &str) -> bool {
    let state = |commit: &str| table.resolve(&commit.parse().ok()?).ok();
    let steps = state(from).zip(state(to)).and_then(|(from, to)| table.steps(&from, &to).ok());
    steps.is_some_and(|steps| steps.iter().all(|step| step.reason != Reason::Rollback))
}
