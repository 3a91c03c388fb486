//! A slot's transactional producer.

use std::sync::Arc;

use laketail_checkpoints::full::{Checkpoint, Checkpoints};
use laketail_checkpoints::{Error as StoreError, Lease, Messages, Notice, Sizes, Store, Writer as StoreWriter};
use laketail_pipeline::destination::{Commit, Stop, Writer};
use laketail_pipeline::{Error, Result};

use crate::advice::Advise;
use crate::events::Encoded;
use crate::size_limits::SizeLimits;

pub struct SlotWriter {
    /// `None` once it may not be used again.
    writer: Option<StoreWriter>,
    /// `None` for a worker that is not in the group.
    lease: Option<Lease<'static>>,
    slot: i32,
    sizes: Sizes,
    limits: Arc<SizeLimits>,
}

impl SlotWriter {
    pub(crate) fn open(
        store: &Store,
        slot: i32,
        lease: Option<Lease<'static>>,
        limits: Arc<SizeLimits>,
    ) -> Result<(Self, Checkpoints)> {
        let sizes = limits.by_slot.lock().get(&slot).copied().unwrap_or_default();
        let (writer, checkpoints) = store.open_full(slot, sizes, lease.as_ref()).advised()?;
        Ok((Self { writer: Some(writer), lease, slot, sizes, limits }, checkpoints))
    }

    /// `write` gives the writer back, if it may be used again.
    fn send(
        &mut self,
        table: &str,
        batch: Encoded,
        write: impl FnOnce(StoreWriter, Vec<Messages>) -> Result<Option<StoreWriter>, StoreError>,
    ) -> Result<Commit> {
        let needed = self.sizes.fitting(&batch.messages);
        if needed != self.sizes {
            return Ok(self.decline_with(needed));
        }
        let Some(writer) = self.writer.take() else { return Err(Error::bug()) };
        match write(writer, batch.messages) {
            Ok(Some(writer)) => {
                self.writer = Some(writer);
                Ok(Commit::Done)
            }
            Ok(None) => Ok(Commit::DoneButReopen),
            // The limit is on whole batches. Only a message that went alone is itself too large.
            Err(StoreError::TooLarge { bytes }) if bytes < self.sizes.batch_bytes => {
                let batch_bytes = (self.sizes.batch_bytes / 4).max(bytes);
                Ok(self.decline_with(Sizes { batch_bytes, ..self.sizes }))
            }
            Err(StoreError::TooLarge { bytes }) if self.limits.note_refusal(table, bytes) => Ok(Commit::Declined),
            Err(error) => Err(error).advised(),
        }
    }

    /// The slot's next writer is made with `sizes`.
    fn decline_with(&self, sizes: Sizes) -> Commit {
        self.limits.by_slot.lock().insert(self.slot, sizes);
        Commit::Declined
    }
}

impl Writer for SlotWriter {
    type Batch = Encoded;

    fn commit(&mut self, table: &str, batch: Encoded, checkpoint: &Checkpoint) -> Result<Commit> {
        self.send(table, batch, |writer, messages| writer.commit_full(messages, table, checkpoint))
    }

    fn can_feed(&self) -> bool {
        true
    }

    fn feed(&mut self, table: &str, batch: Encoded) -> Result<Commit> {
        self.send(table, batch, |writer, messages| writer.feed(messages).map(Some))
    }

    fn is_current(&mut self) -> bool {
        let Some(writer) = &mut self.writer else { return false };
        writer.tend();
        self.lease.as_ref().is_none_or(|lease| lease.is_current() && !lease.is_overtaken(writer))
    }

    fn post_stops(&mut self, stops: &[Stop]) -> Result<()> {
        let Some(lease) = &self.lease else { return Ok(()) };
        let notice = |Stop { table, at, error }: &Stop| {
            Notice::new(table, at.clone().map(Into::into).as_ref(), error.clone().without_table().to_string())
        };
        lease.post(stops.iter().map(notice).collect()).advised()
    }
}
