//! Reads the heads of the tables whose followers do not, so that their lag stays true.
//!
//! A follower looks for commits only between steps, and only while it has its slot. Tables that keep up cost
//! nothing here.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use laketail_changelog::Table;
use laketail_checkpoints::full::Checkpoint;

use crate::backlog::{self, Backlog};
use crate::error::{Result, catch_bugs};
use crate::status::Status;
use crate::table_config::TableConfig;

const INTERVAL: Duration = Duration::from_secs(2);
/// After a failure, so as not to add to a catalog's troubles.
const REST: Duration = Duration::from_secs(30);
/// By then a table that is not overdue has its follower back.
const FORGOTTEN: Duration = Duration::from_secs(60);

/// A table as it was last seen, so that one that has not changed costs only a poll.
struct Sighting {
    config: Arc<TableConfig>,
    table: Table,
    checkpoint_step: u64,
    backlog: Backlog,
}

/// The worker never waits for this thread, which ends with the process.
pub fn start(status: Arc<Status>) {
    std::thread::spawn(move || {
        let mut sightings = HashMap::<String, Sighting>::new();
        let mut failed = HashMap::<String, Instant>::new();
        loop {
            std::thread::sleep(INTERVAL);
            sightings.retain(|_, sighting| sighting.backlog.seen.elapsed() < FORGOTTEN);
            failed.retain(|_, since| since.elapsed() < REST);
            let mut overdue = status.overdue(INTERVAL);
            overdue.retain(|(config, _)| !failed.contains_key(&config.id));
            for (config, checkpoint) in overdue {
                match catch_bugs(|| look(&config, &checkpoint, sightings.remove(&config.id))) {
                    Ok(sighting) => {
                        status.set_backlog(&config.id, sighting.backlog.clone());
                        sightings.insert(config.id.clone(), sighting);
                    }
                    // The follower reports it, when it meets it.
                    Err(error) => {
                        tracing::debug!("{}: cannot measure its lag: {error}", config.id);
                        failed.insert(config.id.clone(), Instant::now());
                    }
                }
            }
        }
    });
}

fn look(config: &Arc<TableConfig>, checkpoint: &Checkpoint, earlier: Option<Sighting>) -> Result<Sighting> {
    let seen = Instant::now();
    let table = match earlier.filter(|earlier| Arc::ptr_eq(&earlier.config, config)) {
        None => config.open()?,
        Some(mut earlier) => {
            if !earlier.table.refresh()? && earlier.checkpoint_step == checkpoint.step {
                earlier.backlog.seen = seen;
                return Ok(earlier);
            }
            earlier.table
        }
    };
    let backlog = Backlog::new(&table, checkpoint, &backlog::survey(config, &table, checkpoint)?, seen);
    Ok(Sighting { config: config.clone(), table, checkpoint_step: checkpoint.step, backlog })
}
