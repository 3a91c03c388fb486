//! Runs a worker on threads, from its first contact with the destination to its end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::assembly::Worker;
use super::context::Setup;
use super::pool::Pool;
use crate::destination::{Destination, Group, Target};
use crate::discovery::Discovery;
use crate::error::{Error, Result};
use crate::policy::{self, Role};
use crate::retry;
use crate::shutdown::Shutdown;
use crate::status::Concern;

/// How many tables may poll or plan at once, those that have been at it for long aside.
const TABLE_THREADS: usize = 16;
/// How soon a table that joins the pipeline gets its task.
const ADOPT_INTERVAL: Duration = Duration::from_millis(200);
/// At the end, a task that hangs is waited for this long. Only a slot's can be in the middle of a commit.
const TABLE_PATIENCE: Duration = Duration::from_secs(5);
const UPKEEP_PATIENCE: Duration = Duration::from_secs(1);

pub fn run<D: Destination>(discovery: Arc<Discovery<D>>, setup: Setup) -> Result<()> {
    if !get_ready(&discovery, &setup)? {
        return Ok(());
    }
    let destination = discovery.destination().clone();
    let shutdown = setup.shutdown.clone();
    let status = setup.status.clone();
    let mut worker = Worker::new(discovery, setup);

    let slots = Pool::new(usize::MAX);
    let tables = Pool::new(TABLE_THREADS);
    let upkeep = Pool::new(usize::MAX);
    worker.upkeep_tasks().into_iter().for_each(|task| upkeep.add(task));
    status.start();
    loop {
        let new = worker.new_tasks();
        new.slots.into_iter().for_each(|task| slots.add(task));
        new.tables.into_iter().for_each(|task| tables.add(task));
        if !shutdown.sleep(ADOPT_INTERVAL) {
            break;
        }
    }

    [&slots, &tables, &upkeep].into_iter().for_each(Pool::wake_all);
    slots.wait(Duration::MAX);
    tables.wait(TABLE_PATIENCE);
    upkeep.wait(UPKEEP_PATIENCE);
    destination.leave();
    worker.outcome()
}

/// False if it was time to end first.
fn get_ready<D: Destination>(discovery: &Discovery<D>, setup: &Setup) -> Result<bool> {
    let Setup { role, status, shutdown, .. } = setup;
    let destination = &**discovery.destination();
    let about = |error: Error| error.about(discovery.subject());
    for route in discovery.routes() {
        status.add(&route.config, destination.slot_for(&route.config));
    }
    // A mistake in naming a lone table shows before the destination is waited for.
    if let Some(route) = discovery.only_table() {
        match route.config.open() {
            Err(error) if !policy::may_pass(error.kind()) && !route.config.is_awaited(&error) => {
                return Err(about(error));
            }
            _ => route.target.check_options().map_err(about)?,
        }
    }
    let prepare = || {
        let prepared = destination.prepare().map_err(about);
        status.set_concern(Concern::Destination, prepared.as_ref().err().map(Error::to_string));
        prepared
    };
    if retry::until_done(*role, shutdown, prepare)?.is_none() {
        return Ok(false);
    }
    if *role == Role::Service {
        destination.join(&discovery.table_list()).map_err(about)?;
    } else if !group_empties(destination, shutdown, || Ok(false)).map_err(about)? {
        // A member that stays would fence this run, and be fenced by it.
        let cause = format!("other workers are running the pipeline {}", destination.pipeline());
        return Err(about(Error::failed(cause).with_advice("Stop them, or leave out --once")));
    }
    Ok(true)
}

/// Whether the pipeline's group has emptied. A member that was killed lingers for a session, so it waits that
/// long, or until `gives_up`.
pub fn group_empties(
    group: &impl Group,
    shutdown: &Shutdown,
    mut gives_up: impl FnMut() -> Result<bool>,
) -> Result<bool> {
    let deadline = Instant::now() + group.session() + Duration::from_secs(3);
    while retry::until_done(Role::Command, shutdown, || group.members())?.is_some_and(|members| members.count > 0) {
        if gives_up()? || Instant::now() > deadline {
            return Ok(false);
        }
        shutdown.sleep(Duration::from_millis(250));
    }
    Ok(true)
}
