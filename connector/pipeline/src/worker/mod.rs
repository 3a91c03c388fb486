//! Follows a pipeline's tables into its destination.
//!
//! Each table has a task, whose follower makes chunks. Each slot has a task, which commits them. They meet only in the
//! slot's commit queue and in the scheduler, and neither of those blocks.

mod assembly;
mod beginning;
mod chunk_size;
mod commit_queue;
mod context;
mod follower;
mod handover;
mod heartbeats;
mod pin;
mod planned_step;
mod planners;
mod pool;
mod progress;
mod run;
mod scheduler;
mod settling;
mod shard_gates;
mod siblings;
mod slot;
mod step_reader;
mod table_task;
mod task;
mod upkeep;

pub use assembly::{NewTasks, Worker};
pub use context::Setup;
pub use run::{group_empties, run};
pub use task::{Task, Wait};
