//! Judges a table with shards. Each takes its own steps, so the events are judged partition by partition.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use laketail_changelog::Reason;
use laketail_pipeline::shard::Shard;

use crate::consumer::{Replica, Sight, require};
use crate::events::{Change, Columns, Event, Name, partition_of};
use crate::store::Store;
use crate::table::Table;

struct Judge<'a> {
    table: &'a Table,
    replica: Replica,
    /// The shard of the transaction that is being read.
    shard: Shard,
    /// By shard, its step that has begun and is not abandoned.
    open: HashMap<u32, Columns>,
    announced: Vec<Name>,
    /// Each event's step and ordinal.
    places: BTreeSet<(u64, u64)>,
    last_by_partition: BTreeMap<i32, (u64, u64)>,
    /// The index of the latest version that a heartbeat has vouched for.
    vouched: Option<usize>,
    sights: Vec<Sight>,
}

pub fn judge(store: &Store, table: &Table) -> Result<Vec<Sight>, String> {
    let mut judge = Judge {
        table,
        replica: Replica::default(),
        shard: Shard::WHOLE,
        open: HashMap::new(),
        announced: Vec::new(),
        places: BTreeSet::new(),
        last_by_partition: BTreeMap::new(),
        vouched: None,
        sights: Vec::new(),
    };
    let mut heartbeats = store.heartbeats(&table.id).iter().peekable();
    for (index, event) in store.events(&table.id).iter().enumerate() {
        while let Some((heartbeat, _)) = heartbeats.next_if(|(_, after_events)| *after_events <= index) {
            let at = table.versions.iter().position(|version| version.commit == heartbeat.commit);
            judge.vouched = judge.vouched.max(at);
        }
        judge.take(*event).map_err(|fault| format!("event {index}, {event:?} of {:?}: {fault}", judge.shard))?;
    }
    require(judge.announced.last() == Some(&table.name), "the last name was never announced")?;
    judge.replica.check_whole(table.head(), table.name)?;
    Ok(judge.sights)
}

impl Judge<'_> {
    fn take(&mut self, event: Event) -> Result<(), String> {
        match event {
            Event::From(shard) => {
                if !self.places.is_empty() && shard.count != self.shard.count {
                    self.sights.push(if shard.count > self.shard.count {
                        Sight::MoreShards
                    } else {
                        Sight::FewerShards
                    });
                }
                self.shard = shard;
            }
            Event::Announced { name, was, .. } => {
                require(was.as_ref() == self.announced.last(), "an announcement is lost or repeated")?;
                self.announced.push(name);
            }
            Event::Begin { .. } => {}
            Event::Columns(columns) => {
                require(self.announced.contains(&columns.name), "its columns were not announced")?;
                let at = self.table.versions.iter().rposition(|version| version.commit == columns.commit);
                require(columns.reason == Reason::Repair || at > self.vouched, "a heartbeat has vouched for it")?;
                self.sights.extend((columns.reason == Reason::Rollback).then_some(Sight::ShardRolledBack));
                self.open.insert(self.shard.index, columns);
            }
            Event::Change { step, ordinal, change } => self.apply((step, ordinal), change)?,
            Event::Abandoned => _ = self.open.remove(&self.shard.index),
            Event::End { .. } => self.end()?,
            Event::Heartbeat(_) => return Err("it is among the events".into()),
        }
        Ok(())
    }

    fn apply(&mut self, place: (u64, u64), change: Change) -> Result<(), String> {
        let columns = self.open.get(&self.shard.index).ok_or("no step is open")?;
        let partition = partition_of(change.key());
        require(self.shard.has_partition(partition), "it is in another shard's partition")?;
        require(self.places.insert(place), "another event has its step and ordinal")?;
        require(self.last_by_partition.insert(partition, place) < Some(place), "it is out of order")?;
        self.replica.apply(change, *columns)
    }

    fn end(&mut self) -> Result<(), String> {
        let Some(columns) = self.open.remove(&self.shard.index) else { return Ok(()) };
        let version = self.table.versions.iter().find(|version| version.commit == columns.commit).unwrap();
        let is_own = |(key, _): &(i64, i64)| self.shard.has_partition(partition_of(*key));
        let expected: BTreeMap<i64, i64> = version.rows().filter(is_own).collect();
        let found = self.replica.values.clone().into_iter().filter(is_own).collect();
        require(expected == found, "its partitions are not the table at that commit")
    }
}
