//! The task that owns a slot's writer, and commits its tables' chunks one at a time.
//!
//! There is one way to recover from the destination: drop the writer, and open the slot again. The checkpoints then
//! tell what was committed. Only the table whose chunk was in doubt starts again; the others keep their work.
//!
//! A large step's chunks can be fed to one transaction, since each commit costs a pause. Every chunk has the checkpoint that
//! follows it, so that transaction can be committed after any of them.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use laketail_checkpoints::full::Checkpoint;

use super::commit_queue::{Chunk, CommitQueue, Reply};
use super::context::Context;
use super::task::{Task, Wait};
use crate::destination::{Commit, Destination, Ownership, Writer};
use crate::error::{Error, Kind, catch_bugs};
use crate::policy;
use crate::retry::Retry;
use crate::status::{Concern, SlotState};

/// How soon an idle slot notices that it has gone, and a slot of another worker that it has come.
const WATCH_OWN: Duration = Duration::from_millis(200);
const WATCH_OTHER: Duration = Duration::from_millis(50);
/// While a slot cannot be opened, its tables keep their lanes for this long.
const KEEP_WORK: Duration = Duration::from_secs(30);
/// A slot that has stayed open this long has recovered, even if it has had nothing to commit.
const RECOVERED: Duration = Duration::from_secs(60);
const POST_AGAIN: Duration = Duration::from_secs(30);
/// The first chunk after this time ends its transaction.
const LONGEST_FEEDING: Duration = Duration::from_secs(1);
/// A transaction that gets no chunk for this long is committed as it is, since it holds up readers.
const STARVED: Duration = Duration::from_secs(1);

/// A transaction that has been fed, and is not yet committed.
struct Feeding {
    table: String,
    /// It follows the last chunk that was fed.
    checkpoint: Checkpoint,
    began: Instant,
    last_fed: Instant,
}

pub struct SlotTask<D: Destination> {
    context: Arc<Context<D>>,
    number: i32,
    name: String,
    queue: Arc<CommitQueue<D::Batch>>,
    /// `Some` exactly while the queue is open.
    writer: Option<D::Writer>,
    /// It is the writer's, and goes with it.
    feeding: Option<Feeding>,
    /// When the writer was last opened or dropped.
    since: Instant,
    retry: Retry,
    next_post: Instant,
}

impl<D: Destination> Task for SlotTask<D> {
    fn name(&self) -> &str {
        &self.name
    }

    fn turn(&mut self, waker: &Waker) -> Wait {
        let queue = self.queue.clone();
        queue.register_slot(waker);
        let mut was_lent = queue.hold_slot();
        if std::mem::take(&mut *was_lent) && self.writer.is_some() {
            self.drop_writer();
        }
        if self.context.shutdown.is_requested() {
            self.end_feeding();
            self.post_stops();
            self.queue.close();
            return Wait::Done;
        }
        let now = self.context.clock.now();
        if let Some(state) = self.state_if_not_ours() {
            self.end_feeding();
            self.queue.close();
            self.writer = None;
            self.context.status.set_slot(self.number, state);
            return Wait::Until(now + WATCH_OTHER);
        }
        if self.writer.as_mut().is_some_and(|writer| !writer.is_current()) {
            self.end_feeding();
            self.drop_writer();
        }
        if self.writer.is_none() {
            return self.open(now);
        }
        if now - self.since > RECOVERED {
            self.retry.succeeded();
        }
        self.post_stops();
        let chunk = match &self.feeding {
            Some(feeding) => self.queue.next_chunk_after(&feeding.table, &feeding.checkpoint),
            None => self.queue.next_chunk(),
        };
        match (chunk, &self.feeding) {
            (Some(chunk), _) => self.write(chunk),
            (None, Some(feeding)) if self.queue.has_chunks() || now - feeding.last_fed > STARVED => self.end_feeding(),
            (None, _) => return Wait::Until(now + WATCH_OWN),
        }
        Wait::Until(now)
    }
}

impl<D: Destination> SlotTask<D> {
    pub fn new(context: Arc<Context<D>>, number: i32, queue: Arc<CommitQueue<D::Batch>>) -> Self {
        let now = context.clock.now();
        let retry = context.new_retry();
        Self {
            context,
            number,
            name: format!("slot {number}"),
            queue,
            writer: None,
            feeding: None,
            since: now,
            retry,
            next_post: now,
        }
    }

    fn state_if_not_ours(&self) -> Option<SlotState> {
        match self.context.destination().ownership(self.number) {
            Ownership::Ours => None,
            Ownership::Elsewhere => Some(SlotState::Elsewhere),
            Ownership::Unassigned => Some(SlotState::Unassigned),
        }
    }

    fn open(&mut self, now: Instant) -> Wait {
        if now - self.since > KEEP_WORK {
            self.queue.close();
        }
        if !self.retry.is_due() {
            return Wait::Until(self.retry.due());
        }
        match self.context.destination().open(self.number) {
            Ok((writer, checkpoints)) => {
                tracing::debug!("opened slot {}", self.number);
                self.writer = Some(writer);
                self.since = self.context.clock.now();
                self.next_post = now;
                self.context.status.set_slot(self.number, SlotState::Open);
                self.context.status.set_concern(Concern::Destination, None);
                self.queue.open(checkpoints);
            }
            Err(error) => self.fail(error, now),
        }
        Wait::Until(now)
    }

    fn drop_writer(&mut self) {
        self.queue.begin_reopening();
        self.writer = None;
        self.feeding = None;
        self.since = self.context.clock.now();
    }

    fn may_feed(&self, now: Instant) -> bool {
        self.writer.as_ref().is_some_and(Writer::can_feed)
            && self.feeding.as_ref().is_none_or(|feeding| now - feeding.began < LONGEST_FEEDING)
            && !self.queue.has_chunks()
    }

    /// Commits what was fed, if anything, without waiting for its table's next chunk. A fenced writer stores nothing, so it
    /// is safe once the slot has moved too.
    fn end_feeding(&mut self) {
        let (Some(Feeding { table, checkpoint, .. }), Some(writer)) = (self.feeding.take(), &mut self.writer) else {
            return;
        };
        match catch_bugs(|| writer.commit(&table, D::Batch::default(), &checkpoint)) {
            Ok(Commit::Done) => return self.queue.committed_as_fed(&table, checkpoint),
            Ok(Commit::DoneButReopen | Commit::Declined) => {}
            Err(error) => tracing::warn!("{}", error.in_table(&table)),
        }
        self.drop_writer();
    }

    fn write(&mut self, Chunk { table, batch, weight, has_more, checkpoint, .. }: Chunk<D::Batch>) {
        let began = self.context.clock.now();
        let will_feed = has_more && self.may_feed(began);
        let feeding_began = self.feeding.take().map_or(began, |feeding| feeding.began);
        let outcome = match &mut self.writer {
            Some(writer) if will_feed => catch_bugs(|| writer.feed(&table, batch)),
            Some(writer) => catch_bugs(|| writer.commit(&table, batch, &checkpoint)),
            None => Err(Error::bug()),
        };
        let time = self.context.clock.since(began);
        if !matches!(outcome, Ok(Commit::Done)) {
            self.drop_writer();
        }
        match outcome {
            Ok(Commit::Done) if will_feed => {
                self.queue.fed(&table, weight, time);
                self.feeding = Some(Feeding { table, checkpoint, began: feeding_began, last_fed: began + time });
            }
            Ok(_) if will_feed => self.queue.not_committed(&table, Reply::Dropped),
            Ok(commit @ (Commit::Done | Commit::DoneButReopen)) => {
                if commit == Commit::DoneButReopen {
                    tracing::info!("{table}: a commit was sent twice, so its slot is opened again");
                }
                self.queue.committed(&table, checkpoint, weight, time);
                self.retry.succeeded();
            }
            Ok(Commit::Declined) => self.queue.not_committed(&table, Reply::Dropped),
            // An outage is the slot's. Any other error is the table's, and stops no other.
            Err(error) if policy::may_pass(error.kind()) && error.kind() != Kind::Locked => {
                self.queue.not_committed(&table, Reply::Dropped);
                self.fail(error, began);
            }
            Err(error) => {
                // The table's stop may end the process at once, and only an open slot can post it.
                self.open(began + time);
                self.queue.not_committed(&table, Reply::Failed(error));
            }
        }
    }

    fn fail(&mut self, error: Error, began: Instant) {
        let has_moved = self.state_if_not_ours().is_some();
        if has_moved && policy::may_pass(error.kind()) {
            return;
        }
        let error = error.about(self.context.discovery.subject());
        self.context.status.set_slot(self.number, SlotState::Failing(error.clone()));
        if let Err(error) = self.retry.after(error, began) {
            self.context.fail(error);
        }
    }

    /// For `laketail status`. A failure here must not hold up the slot's other tables.
    fn post_stops(&mut self) {
        let now = self.context.clock.now();
        if now >= self.next_post
            && let Some(writer) = &mut self.writer
            && let Some(stops) = self.queue.take_new_stops()
            && let Err(error) = writer.post_stops(&stops)
        {
            tracing::warn!("{error}");
            self.queue.keep_stops_new();
            self.next_post = now + POST_AGAIN;
        }
    }
}
