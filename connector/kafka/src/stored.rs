//! Reads one shard's checkpoint, beside whoever writes it.

use laketail_checkpoints::Store;
use laketail_checkpoints::full::Checkpoint;
use laketail_pipeline::Result;
use laketail_pipeline::shard::checkpoint_name;

use crate::advice::Advise;

pub fn checkpoint(store: &Store, table: &str, shard: u32) -> Result<Option<Checkpoint>> {
    let mut checkpoints = store.read_full(store.slot_of_shard(table, shard)).advised()?;
    Ok(checkpoints.remove(&checkpoint_name(table, shard)).transpose()?)
}
