//! The durable side of the destination, which outlives every process. It keeps a destination's promises and no more.

use std::collections::HashMap;

use laketail_checkpoints::full::{Checkpoint, Checkpoints};
use laketail_pipeline::shard::Shard;

use crate::events::{Event, Heartbeat};

/// A broken promise, which the simulation must notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    CheckpointApart,
    NoFencing,
}

pub struct Request {
    pub slot: i32,
    pub epoch: u64,
    pub table: String,
    pub events: Vec<Event>,
    /// `None` only where the store has the flaw of storing it apart.
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Default)]
pub struct Store {
    pub flaw: Option<Flaw>,
    /// The table that may have shards.
    pub sharded: Option<String>,
    /// By the name of the checkpoint.
    pub slots: HashMap<String, i32>,
    /// Commits that are still on their way.
    pub late: Vec<Request>,
    epochs: HashMap<i32, u64>,
    events: HashMap<String, Vec<Event>>,
    /// By table, each with the count of events that earlier transactions had stored.
    heartbeats: HashMap<String, Vec<(Heartbeat, usize)>>,
    /// By table, every checkpoint that was stored. They are kept as text, so that only what is stored survives.
    checkpoints: HashMap<String, Vec<String>>,
}

impl Store {
    /// Gives the new writer's epoch.
    pub fn fence(&mut self, slot: i32) -> u64 {
        let epoch = self.epochs.entry(slot).or_default();
        *epoch += 1;
        *epoch
    }

    /// False if the writer is fenced.
    pub fn commit(&mut self, Request { slot, epoch, table, events, checkpoint }: Request) -> bool {
        if epoch != self.epochs[&slot] && self.flaw != Some(Flaw::NoFencing) {
            return false;
        }
        let name = table;
        let table = name.split('#').next().unwrap().to_owned();
        let stored = self.events.entry(table.clone()).or_default();
        let earlier = stored.len();
        if self.sharded.as_ref() == Some(&table) && !events.is_empty() {
            stored.extend(checkpoint.as_ref().map(|checkpoint| Event::From(Shard::of(checkpoint))));
        }
        for event in events {
            match event {
                Event::Heartbeat(beat) => self.heartbeats.entry(table.clone()).or_default().push((beat, earlier)),
                event => stored.push(event),
            }
        }
        let text = checkpoint.map(|checkpoint| serde_json::to_string(&checkpoint).unwrap());
        self.checkpoints.entry(name).or_default().extend(text);
        true
    }

    pub fn events(&self, table: &str) -> &[Event] {
        self.events.get(table).map_or(&[], Vec::as_slice)
    }

    pub fn heartbeats(&self, table: &str) -> &[(Heartbeat, usize)] {
        self.heartbeats.get(table).map_or(&[], Vec::as_slice)
    }

    pub fn first_checkpoint(&self, table: &str) -> Option<Checkpoint> {
        Some(serde_json::from_str(self.checkpoints.get(table)?.first()?).unwrap())
    }

    pub fn checkpoint(&self, table: &str) -> Option<Checkpoint> {
        Some(serde_json::from_str(self.checkpoints.get(table)?.last()?).unwrap())
    }

    pub fn checkpoints(&self, slot: i32) -> Checkpoints {
        let tables = self.slots.keys().filter(|table| self.slots[*table] == slot);
        tables.filter_map(|table| Some((table.clone(), Ok(self.checkpoint(table)?)))).collect()
    }
}
