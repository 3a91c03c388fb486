//! The in-memory destination and its writer.

use std::sync::Arc;
use std::time::Duration;

use laketail_checkpoints::full::{Checkpoint, Checkpoints};
use laketail_pipeline::destination::{Batch, Commit, Destination, Group, Members, Ownership, Stop, Writer};
use laketail_pipeline::shard::checkpoint_name;
use laketail_pipeline::table_config::TableConfig;
use laketail_pipeline::{Error, Kind, Result};

use crate::events::Events;
use crate::faults::Fault;
use crate::link::{Link, no_answer};
use crate::store::{Flaw, Request};
use crate::target::{MemoryTarget, TargetOptions};

const COMMIT_FAULTS: [(Fault, u32); 3] =
    [(Fault::RequestLate, 20), (Fault::CommitSentTwice, 15), (Fault::CommitDeclined, 10)];

pub struct Memory(pub Arc<Link>);

impl Destination for Memory {
    type Options = TargetOptions;
    type Batch = Events;
    type Target = MemoryTarget;
    type Writer = MemoryWriter;

    fn pipeline(&self) -> &str {
        "simulation"
    }

    fn slot_of(&self, table: &str, shard: u32) -> i32 {
        self.0.store.lock().slots[&checkpoint_name(table, shard)]
    }

    fn target(&self, table: &TableConfig, options: &TargetOptions) -> Result<MemoryTarget> {
        Ok(MemoryTarget { link: self.0.clone(), table: table.name.to_string(), options: *options })
    }

    fn prepare(&self) -> Result<()> {
        self.0.call(|_| Ok(()))
    }

    fn open(&self, slot: i32) -> Result<(MemoryWriter, Checkpoints)> {
        let epoch = self.0.call(|store| Ok(store.fence(slot)))?;
        Ok((MemoryWriter { link: self.0.clone(), slot, epoch, fed: None }, self.read(slot)?))
    }

    fn read(&self, slot: i32) -> Result<Checkpoints> {
        self.0.call(|store| Ok(store.checkpoints(slot)))
    }
}

/// The world hands out the leases itself, so nobody joins.
impl Group for Memory {
    fn join(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn leave(&self) {}

    fn serve(&self, _: Duration) -> Result<()> {
        Ok(())
    }

    fn ownership(&self, slot: i32) -> Ownership {
        self.0.ownership(slot)
    }

    fn members(&self) -> Result<Members> {
        Ok(Members { count: 0, with_other_tables: 0 })
    }

    fn session(&self) -> Duration {
        Duration::ZERO
    }
}

pub struct MemoryWriter {
    link: Arc<Link>,
    slot: i32,
    epoch: u64,
    /// The table and the events of the open transaction.
    fed: Option<(String, Events)>,
}

impl MemoryWriter {
    fn after_fed(&mut self, table: &str, batch: Events) -> Events {
        let Some((fed_table, mut events)) = self.fed.take() else { return batch };
        assert_eq!(fed_table, table, "a transaction is one table's");
        events.append(batch);
        events
    }

    fn send(&self, request: Request) -> Result<()> {
        let is_stored = self.link.call(|store| Ok(store.commit(request)))?;
        if is_stored { Ok(()) } else { Err(Error::new(Kind::Fenced, "another writer has opened the slot")) }
    }
}

impl Writer for MemoryWriter {
    type Batch = Events;

    fn commit(&mut self, table: &str, batch: Events, checkpoint: &Checkpoint) -> Result<Commit> {
        let batch = self.after_fed(table, batch);
        let request = |events, checkpoint| Request {
            slot: self.slot,
            epoch: self.epoch,
            table: table.into(),
            events,
            checkpoint,
        };
        let checkpoint = Some(checkpoint.clone());
        if self.link.store.lock().flaw == Some(Flaw::CheckpointApart) {
            self.send(request(batch.0, None))?;
            return self.send(request(Vec::new(), checkpoint)).map(|()| Commit::Done);
        }
        let request = request(batch.0, checkpoint);
        match self.link.roll(&COMMIT_FAULTS) {
            Some(Fault::RequestLate) => {
                self.link.store.lock().late.push(request);
                Err(no_answer())
            }
            Some(Fault::CommitDeclined) => Ok(Commit::Declined),
            Some(_) => self.send(request).map(|()| Commit::DoneButReopen),
            None => self.send(request).map(|()| Commit::Done),
        }
    }

    fn can_feed(&self) -> bool {
        true
    }

    fn feed(&mut self, table: &str, batch: Events) -> Result<Commit> {
        let events = self.after_fed(table, batch);
        if self.link.roll(&[(Fault::FeedDeclined, 20)]).is_some() {
            return Ok(Commit::Declined);
        }
        self.link.call(|_| Ok(()))?;
        self.fed = Some((table.into(), events));
        Ok(Commit::Done)
    }

    /// It learns that it is fenced only by committing, which is the least that the trait allows.
    fn is_current(&mut self) -> bool {
        self.link.ownership(self.slot) == Ownership::Ours
    }

    fn post_stops(&mut self, _: &[Stop]) -> Result<()> {
        self.link.call(|_| Ok(()))
    }
}
