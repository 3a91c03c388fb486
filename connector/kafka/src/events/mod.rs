//! Changes as Debezium's envelope, in each format, written straight from their columns.

mod batch;
mod buffer;
mod cloud_events;
mod envelope;
mod heartbeats;
mod lines;
mod messages;
mod schema_records;
mod schemas;
mod side_topic;
mod transaction;

pub use batch::Encoded;
pub(crate) use buffer::span;
pub(crate) use cloud_events::CloudEvents;
pub use envelope::Envelope;
pub(crate) use envelope::Event;
pub(crate) use heartbeats::HeartbeatRecords;
pub use lines::{EventLines, RowLines};
pub(crate) use messages::{Address, MessageEncoder, Unsendable};
pub(crate) use schema_records::SchemaRecords;
pub use schemas::check_names;
pub(crate) use schemas::{Framer, Framing};
pub(crate) use transaction::Markers;
