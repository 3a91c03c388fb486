//! Which schema each step had in each partition. Shards number their steps each for itself.

use std::collections::BTreeMap;

use laketail_checkpoints::full::Checkpoint;
use laketail_pipeline::checkpoint::shards::schemas_in;
use laketail_pipeline::shard::Shard;
use laketail_pipeline::{Error, Result};

pub struct Histories {
    by_partition: BTreeMap<i32, History>,
    schemas: Vec<(u64, i32)>,
}

pub struct History {
    /// The last one that is finished.
    pub last_step: u64,
    /// The first step of each schema, with the common step that has the same schema.
    steps: Vec<(u64, u64)>,
}

impl Histories {
    pub fn of(shards: &[&Checkpoint]) -> Self {
        let mut ids = Vec::new();
        let mut common_step = |id: i32| {
            if !ids.contains(&id) {
                ids.push(id);
            }
            ids.iter().take_while(|known| **known != id).count() as u64
        };
        let mut by_partition = BTreeMap::new();
        for shard in shards {
            for partition in (0..shard.settings.partitions).filter(|number| Shard::of(shard).has_partition(*number)) {
                let steps =
                    schemas_in(shard, partition).into_iter().map(|(step, id)| (step, common_step(id))).collect();
                by_partition.insert(partition, History { last_step: shard.step, steps });
            }
        }
        Self { by_partition, schemas: (0..).zip(ids).collect() }
    }

    /// A numbering that all partitions have in common: one step for each schema, with its id.
    pub fn schemas(&self) -> &[(u64, i32)] {
        &self.schemas
    }

    pub fn partitions(&self) -> impl Iterator<Item = i32> {
        self.by_partition.keys().copied()
    }

    pub fn has(&self, partition: i32) -> bool {
        self.by_partition.contains_key(&partition)
    }

    pub fn of_partition(&self, partition: i32) -> Result<&History> {
        self.by_partition.get(&partition).ok_or_else(Error::bug)
    }
}

impl History {
    pub fn first_step(&self) -> Option<u64> {
        self.steps.first().map(|(step, _)| *step)
    }

    /// A step before the first counts as the first. A repair left its rows, having compared them in that schema.
    pub fn common_step(&self, step: u64) -> u64 {
        let latest = self.steps.iter().rev().find(|(since, _)| *since <= step);
        latest.or(self.steps.first()).map_or(0, |(_, common)| *common)
    }
}
