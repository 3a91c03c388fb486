//! How a follower begins: at the stored checkpoint, or with a new one that it commits first.

use laketail_changelog::Table;
use laketail_checkpoints::full::{Checkpoint, Repair};

use crate::checkpoint::{redaction, reload, start};
use crate::destination::Target;
use crate::discovery::Route;
use crate::error::Result;

pub enum Beginning {
    AtCheckpoint,
    /// A shard takes up its generation's origin, or goes on after a handover.
    Anew(Box<Checkpoint>),
    WithReload,
    WithRepair,
}

impl Beginning {
    /// The checkpoint to go on from. It is `stored` only if that [is resumed](Self::resumes).
    pub fn checkpoint(
        self,
        route: &Route<impl Target>,
        table: &Table,
        stored: Option<&Checkpoint>,
    ) -> Result<Checkpoint> {
        let Route { config, target } = route;
        let repair = match (stored.filter(|stored| self.resumes(stored)), self) {
            (Some(stored), _) => return Ok(stored.clone()),
            (None, Self::AtCheckpoint) => return start::first_checkpoint(config, target, table, stored),
            (None, Self::Anew(checkpoint)) => return Ok(*checkpoint),
            (None, Self::WithReload) => None,
            (None, Self::WithRepair) => Some(Repair::Differences),
        };
        // A worker that reloads unattended may be one whose settings lack a mask.
        if let Some(stored) = stored {
            redaction::check(stored.redaction.as_ref(), &config.options.read, table)?;
        }
        reload::request(repair, config, target, table, stored)
    }

    pub fn resumes(&self, stored: &Checkpoint) -> bool {
        matches!(self, Self::AtCheckpoint) && stored.position.is_some()
    }
}
