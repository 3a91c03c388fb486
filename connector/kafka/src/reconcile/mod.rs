//! What a consumer holds once it has applied a topic, set beside the table in bounded memory.

mod concealment;
pub mod decode;
mod differences;
pub mod evolve;
pub mod histories;
pub mod join;
mod outbox;
pub mod repair;
pub mod rows;
