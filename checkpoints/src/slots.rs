//! Which slot a checkpoint is in, and how many slots there are.
//!
//! Tables are hashed over the slots that the pipeline was created with, which never change. A table with more shards
//! than that gets further partitions of the checkpoint topic, which only shards use.

use std::sync::atomic::Ordering;

use crate::{Error, Result, Store, partition_for};

impl Store {
    pub fn slot_of(&self, table: &str) -> i32 {
        partition_for(table.as_bytes(), self.slots)
    }

    /// A table's shards take the slots that follow its own, and then those that are added for them.
    #[doc(hidden)]
    pub fn slot_of_shard(&self, table: &str, shard: u32) -> i32 {
        let shard = shard.cast_signed();
        if shard < self.slots { (self.slot_of(table) + shard) % self.slots } else { shard }
    }

    /// Lets the checkpoint topic have more partitions than the pipeline has slots.
    #[doc(hidden)]
    pub fn expect_shards(&self) {
        self.has_shards.store(true, Ordering::Relaxed);
    }

    /// With those that were added for shards, as last seen.
    #[doc(hidden)]
    pub fn slot_count(&self) -> i32 {
        self.partitions.load(Ordering::Relaxed)
    }

    /// Adds partitions to the checkpoint topic, unless it has `count`.
    #[doc(hidden)]
    pub fn add_slots(&self, count: i32) -> Result<()> {
        if count > self.slot_count() {
            self.check_slots(self.cluster().add_partitions(&self.topic, count)?)?;
        }
        Ok(())
    }

    pub(crate) fn check_slots(&self, partitions: i32) -> Result<()> {
        if partitions == self.slots || (partitions > self.slots && self.has_had_shards()?) {
            self.partitions.store(partitions, Ordering::Relaxed);
            return Ok(());
        }
        Err(Error::Checkpoints(format!(
            "the topic {} has {partitions} partitions, and this pipeline has {} slots. If it was created so, set \
             slots to {partitions}. If partitions were added, start a new pipeline with another name, and carry \
             each table's place over with `laketail checkpoint set`",
            self.topic, self.slots
        )))
    }

    /// A shard's checkpoint stays when the table is whole again, and accounts for the added partitions.
    fn has_had_shards(&self) -> Result<bool> {
        if !self.has_shards.load(Ordering::Relaxed) {
            let first_added = self.read_to(self.slots, self.cluster().offsets(&self.topic, self.slots)?.1)?;
            let has_shard = first_added.values().flatten().any(|checkpoint| checkpoint.shard.is_some());
            self.has_shards.fetch_or(has_shard, Ordering::Relaxed);
        }
        Ok(self.has_shards.load(Ordering::Relaxed))
    }
}
