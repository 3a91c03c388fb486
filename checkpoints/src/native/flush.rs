//! When to flush a transaction's messages, so that a slow broker costs no CPU.
//!
//! librdkafka has one batch a partition under way. Its thread spins while the next batch is overdue, as it is during
//! a flush or after `linger.ms`. Full batches leave by themselves. So `linger.ms` is as long as can be, and where
//! one batch waits behind another, the last ones are sent off by brief flushes.

use std::collections::HashMap;
use std::time::Duration;

use crate::Messages;

/// Long enough for librdkafka's thread to notice.
const BRIEF: Duration = Duration::from_millis(1);
const LONGEST_WAIT: Duration = Duration::from_millis(25);
/// Batches that are not full are flushed after this long with no delivery, even if more seem to be on their way.
const STALL: Duration = Duration::from_millis(250);
/// About what a batch adds to each message.
const FRAMING_BYTES: usize = 16;

/// The size of a batch, or of all that one partition is sent.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub messages: usize,
    pub bytes: usize,
}

/// What is waiting to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backlog {
    /// No partition has a second batch, so a flush cannot spin.
    OneBatchEach,
    /// `last` is at least as many messages as are in each partition's last batch.
    ManyBatches { last: usize },
}

impl Backlog {
    pub fn of(all: &[Messages], batch: Size) -> Self {
        let mut queues: HashMap<(&str, i32), Size> = HashMap::new();
        for messages in all {
            // A sample tells as much.
            let stride = 1 + messages.spans.len() / 64;
            let average =
                FRAMING_BYTES + (messages.bytes.len() + messages.headers.bytes()) / messages.spans.len().max(1);
            for span in messages.spans.iter().step_by(stride) {
                let queue = queues.entry((&messages.topic, span.partition)).or_default();
                queue.messages += stride;
                queue.bytes += stride * average;
            }
        }
        let per_batch = |queue: &Size| batch.messages.min(batch.bytes * queue.messages / queue.bytes);
        // Both bounds leave room for the sample's error.
        if queues.values().all(|queue| 4 * queue.messages <= 3 * per_batch(queue)) {
            return Self::OneBatchEach;
        }
        Self::ManyBatches { last: queues.values().map(|queue| 2 * per_batch(queue).clamp(1, queue.messages)).sum() }
    }
}

/// How to spend the next moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    Flushing(Duration),
    Idle(Duration),
}

/// The waits between one delivery and the next.
#[derive(Default)]
pub(super) struct Schedule {
    next_flush: Duration,
}

impl Schedule {
    /// `stalled` is the time since the last delivery. Deliveries wake nobody, so they are looked for: often at
    /// first, then seldom.
    pub fn next(&mut self, backlog: Backlog, waiting: usize, stalled: Duration) -> Wait {
        let wait = (stalled / 8).clamp(BRIEF, LONGEST_WAIT);
        let Backlog::ManyBatches { last } = backlog else { return Wait::Flushing(wait) };
        let needs_flush = waiting <= last || stalled >= STALL;
        if !needs_flush || stalled < self.next_flush {
            return Wait::Idle(wait);
        }
        self.next_flush = stalled + STALL.min(2 * stalled);
        Wait::Flushing(BRIEF)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCH: Size = Size { messages: 10_000, bytes: 1_000_000 };

    fn backlog(count: usize, bytes: usize, partitions: usize) -> Backlog {
        let mut messages = Messages::new("orders".into(), count);
        messages.bytes = vec![0; count * bytes];
        for at in 0..count {
            messages.push((at * partitions / count) as i32, None, Some(at * bytes..(at + 1) * bytes));
        }
        Backlog::of(&[messages], BATCH)
    }

    /// How long flushes take, in a second with no delivery.
    fn flushing(backlog: Backlog, waiting: usize) -> Duration {
        let mut schedule = Schedule::default();
        let mut stalled = Duration::ZERO;
        let mut flushing = Duration::ZERO;
        while stalled < Duration::from_secs(1) {
            match schedule.next(backlog, waiting, stalled) {
                Wait::Flushing(time) => {
                    flushing += time;
                    stalled += time;
                }
                Wait::Idle(time) => stalled += time,
            }
        }
        flushing
    }

    #[test]
    fn a_second_batch_is_foreseen_by_bytes_and_by_count() {
        assert_eq!(backlog(4_000, 500, 4), Backlog::OneBatchEach);
        assert_ne!(backlog(4_000, 500, 1), Backlog::OneBatchEach);
        assert_ne!(backlog(11_000, 1, 1), Backlog::OneBatchEach);
    }

    #[test]
    fn a_batch_that_waits_behind_another_is_flushed_only_briefly() {
        for waiting in [10, 1_000] {
            let time = flushing(Backlog::ManyBatches { last: 100 }, waiting);
            assert!((BRIEF..=10 * BRIEF).contains(&time), "{time:?} with {waiting} waiting");
        }
        assert!(flushing(Backlog::OneBatchEach, 10) >= Duration::from_secs(1));
    }
}
