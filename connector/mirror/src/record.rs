//! A table's row in the ledger: its checkpoint, and what its copy holds. Every later release must read it.

use laketail_changelog::shape::Field;
use laketail_checkpoints::Error;
use laketail_checkpoints::full::Checkpoint;
use serde::{Deserialize, Serialize};

use crate::alteration::Alteration;
use crate::name::Name;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    version: u64,
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
    pub copy: Held,
}

/// The copy as of the last finished step.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Held {
    pub schema_id: i32,
    /// The names of the columns that laketail gave it.
    pub columns: Vec<String>,
    pub rows: u64,
    /// What ClickHouse adds to a step's number to get its rows' version.
    pub version_base: u64,
    /// They wait for the next step's rows, so that a reader sees both or neither.
    pub alterations: Vec<Alteration>,
    /// One that ClickHouse may have made in part.
    pub begun: Option<Alteration>,
    pub stage: Option<Stage>,
}

impl Held {
    pub fn take_columns(&mut self, schema_id: i32, fields: &[Field]) {
        self.schema_id = schema_id;
        self.columns = fields.iter().map(|field| field.name.clone()).collect();
    }
}

/// The rows so far of the unfinished step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stage {
    pub name: Name,
    pub changes: u64,
}

impl Record {
    pub fn new(checkpoint: Checkpoint, copy: Held) -> Self {
        Self { version: checkpoint.version(), checkpoint, copy }
    }

    pub fn encode(&self) -> Result<String, Error> {
        serde_json::to_string(self)
            .map_err(|error| Error::Checkpoints(format!("cannot encode the checkpoint: {error}")))
    }

    pub fn decode(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let unreadable = |error: serde_json::Error| {
            Error::Checkpoints(format!(
                "its checkpoint cannot be read ({error}). Delete its row from laketail's table of checkpoints, and run \
                 `laketail reload`"
            ))
        };
        let Header { version } = serde_json::from_str(text).map_err(unreadable)?;
        Checkpoint::check_version(version)?;
        serde_json::from_str(text).map_err(unreadable)
    }
}
