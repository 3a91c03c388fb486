//! A process that meets no fault but those that a test sets up.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use laketail_changelog::StorageHook;
use laketail_pipeline::budget::Budget;
use laketail_pipeline::clock::Clock;
use laketail_pipeline::config::{Entry, Limits};
use laketail_pipeline::destination::Ownership;
use laketail_pipeline::policy::Role;

use crate::faults::Dice;
use crate::link::Link;
use crate::process::{Process, discover};
use crate::store::Store;
use crate::table::Table;
use crate::target::TargetOptions;

/// One process, whose tables share one slot and are loaded two events at a time.
pub struct Bench {
    pub process: Process,
    pub clock: Clock,
    rng: Rng,
}

impl Bench {
    pub fn start(tables: &[Table], entries: Vec<Entry<TargetOptions>>, storage: StorageHook) -> Self {
        let mut store = Store::default();
        store.slots = tables.iter().map(|table| (table.id.clone(), 0)).collect();
        let link = Link::new(Arc::new(store.into()), Arc::new(Dice::calm()));
        link.leases.lock().insert(0, Ownership::Ours);
        let mut budget = Budget::new(&Limits::default(), 1).unwrap();
        budget.small.chunk_bytes = 2;
        budget.small.part_changes = 2;
        let clock = Clock::manual();
        Self {
            process: Process::start(discover(&link, entries, storage).unwrap(), Role::Service, budget, &clock),
            clock,
            rng: Rng::with_seed(1),
        }
    }

    pub fn run_until(&mut self, is_done: impl Fn(&Store) -> bool) {
        for _ in 0..10_000 {
            if is_done(&self.process.link.store.lock()) {
                return;
            }
            if !self.process.take_turn(&mut self.rng) {
                self.clock.advance(Duration::from_millis(10));
            }
        }
        panic!("it never got there: {:?}", self.process.status.blockers());
    }

    pub fn run_for(&mut self, time: Duration) {
        let (clock, end) = (self.clock.clone(), self.clock.now() + time);
        self.run_until(|_| clock.now() >= end);
    }

    pub fn state_of(&self, table: &Table) -> &'static str {
        self.process.status.tables().into_iter().find(|report| report.table == table.id).unwrap().state.name()
    }
}
