//! Makes a worker's tasks: one for each table or shard, one for each slot that has tables, and those of its upkeep.

use std::sync::Arc;
use std::task::Waker;

use super::context::{Context, Setup};
use super::slot::SlotTask;
use super::table_task::TableTask;
use super::task::{Task, Wait};
use super::upkeep;
use crate::destination::Destination;
use crate::discovery::Discovery;
use crate::error::{Result, catch_bugs};
use crate::policy;

/// A worker with no threads. Whoever takes its tasks gives them their turns.
pub struct Worker<D: Destination> {
    context: Arc<Context<D>>,
    /// How many of the tables that were found have a task.
    tables: usize,
}

#[derive(Default)]
pub struct NewTasks {
    pub slots: Vec<Box<dyn Task>>,
    pub tables: Vec<Box<dyn Task>>,
}

impl<D: Destination> Worker<D> {
    /// The destination must be prepared, and a service must have joined its group.
    pub fn new(discovery: Arc<Discovery<D>>, setup: Setup) -> Self {
        let context = Context::new(discovery, setup);
        if context.is_single_run() && context.discovery.routes().is_empty() {
            context.shutdown.request();
        }
        Self { context: Arc::new(context), tables: 0 }
    }

    /// The tasks for the tables that were found since the last call.
    pub fn new_tasks(&mut self) -> NewTasks {
        let mut tasks = NewTasks::default();
        for route in self.context.discovery.routes_after(self.tables) {
            self.tables += 1;
            let slot = self.context.destination().slot_for(&route.config);
            self.context.status.add(&route.config, slot);
            let queue = self.context.queue(slot).unwrap_or_else(|| {
                let queue = self.context.add_queue(slot);
                let task = SlotTask::new(self.context.clone(), slot, queue.clone());
                tasks.slots.push(watched(&self.context, Box::new(task)));
                queue
            });
            let table = TableTask::new(self.context.clone(), route, queue);
            tasks.tables.push(watched(&self.context, Box::new(table)));
        }
        tasks
    }

    pub(super) fn upkeep_tasks(&self) -> Vec<Box<dyn Task>> {
        if self.context.is_single_run() {
            return Vec::new();
        }
        upkeep::tasks(&self.context).into_iter().map(|task| watched(&self.context, task)).collect()
    }

    /// How it ended, or would if it ended now.
    pub fn outcome(&self) -> Result<()> {
        self.context.outcome()
    }
}

fn watched<D: Destination>(context: &Arc<Context<D>>, task: Box<dyn Task>) -> Box<dyn Task> {
    Box::new(Watched { context: context.clone(), task })
}

/// Shows the status a task that is stuck, and ends the worker on a panic that the task did not take as its own.
struct Watched<D: Destination> {
    context: Arc<Context<D>>,
    task: Box<dyn Task>,
}

impl<D: Destination> Task for Watched<D> {
    fn name(&self) -> &str {
        self.task.name()
    }

    fn turn(&mut self, waker: &Waker) -> Wait {
        self.context.status.turn_began(self.task.name());
        let wait = catch_bugs(|| Ok(self.task.turn(waker)));
        self.context.status.turn_ended(self.task.name());
        wait.unwrap_or_else(|error| {
            self.context.fail(policy::advised(error));
            Wait::Done
        })
    }
}
