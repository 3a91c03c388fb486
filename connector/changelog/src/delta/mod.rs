//! Describes a Delta table's states to the engine.

mod action;
mod change_files;
mod checkpoint;
mod definition;
mod files;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzzing;
mod history;
mod layout;
mod listing;
mod log;
mod matching;
mod planner;
mod properties;
mod registration;
mod schema;
mod summary;
mod table;
mod values;
mod vector;
mod zone;

pub(crate) use registration::{Ratified, Registration, Registry};
pub(crate) use table::DeltaTable;
pub(crate) use zone::PartitionZone;
