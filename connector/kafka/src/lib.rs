//! Kafka as a pipeline's [destination](laketail_pipeline::destination), and the events that go there.
//!
//! This crate is internal to laketail, and has no stable API.

mod advice;
mod claims;
mod client_options;
pub mod config;
mod destination;
pub mod events;
mod identity;
mod login;
mod new_topics;
mod open_topic;
mod picker;
mod reconcile;
mod registry;
mod size_limits;
mod stored;
mod telemetry;
mod topic;
pub mod verify;
mod writer;

pub use advice::Advise;
pub use destination::Kafka;
pub use new_topics::advised_for;
pub use topic::Topic;
