//! A checkpoint's bytes in the checkpoint topic.

use serde::{Deserialize, Serialize};

use crate::full::Checkpoint;
use crate::{Error, Result};

/// The fields that every version has.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    version: u64,
    #[serde(default)]
    pub slots: i32,
    /// Tells one opening of a slot from another.
    #[serde(default)]
    pub writer: String,
}

#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    checkpoint: &'a Checkpoint,
}

impl Checkpoint {
    pub(crate) fn encode(&self, slots: i32, writer: &str) -> Result<Vec<u8>> {
        let header = Header { version: self.version(), slots, writer: writer.into() };
        serde_json::to_vec(&Stored { header, checkpoint: self })
            .map_err(|error| Error::Checkpoints(format!("cannot encode the checkpoint: {error}")))
    }

    pub(crate) fn decode(bytes: &[u8], slots: i32) -> Result<Self> {
        let unreadable = |error: serde_json::Error| {
            Error::Checkpoints(format!(
                "its checkpoint cannot be read ({error}). Write a good copy of the record to the checkpoint topic, \
                 or start a new pipeline with another name and topic"
            ))
        };
        let header: Header = serde_json::from_slice(bytes).map_err(unreadable)?;
        Self::check_version(header.version)?;
        if header.slots != slots {
            return Err(Error::Checkpoints(format!(
                "its checkpoint was written with {} slots, and the checkpoint topic now has {slots} partitions. \
                 Slots cannot change: start a new pipeline with another name, and carry each table's place over \
                 with `laketail checkpoint set`",
                header.slots
            )));
        }
        serde_json::from_slice(bytes).map_err(unreadable)
    }
}
