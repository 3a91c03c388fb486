//! One worker process, whose tasks take their turns when the world says so.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use fastrand::Rng;
use laketail_changelog::{Catalog, StorageFault, StorageHook};
use laketail_pipeline::Result;
use laketail_pipeline::budget::{Budget, Share};
use laketail_pipeline::clock::Clock;
use laketail_pipeline::config::{Entry, Limits, OnSchemaChange, ReadOptions, TableOptions};
use laketail_pipeline::discovery::{Discovery, Source};
use laketail_pipeline::policy::Role;
use laketail_pipeline::shutdown::Shutdown;
use laketail_pipeline::status::Status;
use laketail_pipeline::worker::{Setup, Task, Wait, Worker};
use parking_lot::Mutex;

use crate::destination::Memory;
use crate::faults::Fault;
use crate::link::Link;
use crate::table::{Kind, Table};
use crate::target::TargetOptions;

const STORAGE_FAULTS: [(Fault, u32); 2] = [(Fault::StorageDown, 3), (Fault::CrashInStorage, 1)];

pub fn entry(table: &Table) -> Entry<TargetOptions> {
    let read = ReadOptions { key: vec!["id".into()], ..ReadOptions::default() };
    let is_renamed = table.kind != Kind::Plain;
    let options = TableOptions {
        read,
        on_schema_change: is_renamed.then_some(OnSchemaChange::Resend),
        shards: Some(table.shards),
        settle: (table.kind == Kind::Settling).then_some(Duration::from_secs(5)),
        ..TableOptions::default()
    };
    let target = TargetOptions { has_schema_log: is_renamed, ..TargetOptions::default() };
    Entry { table: table.location.clone(), options, target }
}

pub fn discover(
    link: &Arc<Link>,
    entries: Vec<Entry<TargetOptions>>,
    storage: StorageHook,
) -> Result<Discovery<Memory>> {
    let sources = Source::connect_all(entries, &Catalog::new(1 << 20).with_storage_hook(storage))?;
    Discovery::new(sources, Arc::new(Memory(link.clone())), Role::Service)
}

pub fn faulty_storage(link: Arc<Link>) -> StorageHook {
    let missed = Mutex::new(HashSet::new());
    Arc::new(move |location| {
        // A file that stayed missing would be lost history.
        let may_miss = [".parquet", ".avro"].iter().any(|suffix| location.ends_with(suffix));
        if may_miss && !missed.lock().contains(location) && link.roll(&[(Fault::FileMissed, 1)]).is_some() {
            missed.lock().insert(location.to_owned());
            return Some(StorageFault::Missing);
        }
        let fault = link.roll(&STORAGE_FAULTS);
        if fault == Some(Fault::CrashInStorage) {
            link.kill();
        }
        fault.map(|_| StorageFault::Unavailable)
    })
}

/// So small that steps take several chunks, sorts spill, and every size of lane is used.
pub fn random_budget(rng: &mut Rng) -> Budget {
    let mut budget = Budget::new(&Limits::default(), 1).unwrap();
    for Share { resources, chunk_bytes, part_changes } in [&mut budget.small, &mut budget.large] {
        resources.memory = 1 << rng.u32(10..24);
        resources.threads = rng.usize(1..=3);
        *chunk_bytes = 1 << rng.u32(1..7);
        *part_changes = rng.usize(1..8);
    }
    budget.small_step_bytes = rng.u64(..6000);
    budget.medium_step_bytes = rng.u64(..12_000);
    budget
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct Scheduled {
    task: Box<dyn Task>,
    woken: Arc<Woken>,
    wait: Wait,
}

impl Scheduled {
    fn is_ready(&self, now: Instant, is_ending: bool) -> bool {
        match self.wait {
            Wait::Until(due) if due <= now => true,
            Wait::Done => false,
            _ => is_ending || self.woken.0.load(Ordering::Relaxed),
        }
    }
}

pub struct Process {
    pub link: Arc<Link>,
    pub status: Arc<Status>,
    pub role: Role,
    pub shutdown: Arc<Shutdown>,
    tasks: Vec<Scheduled>,
    clock: Clock,
}

impl Process {
    pub fn start(discovery: Discovery<Memory>, role: Role, budget: Budget, clock: &Clock) -> Self {
        let link = discovery.destination().0.clone();
        let status = Arc::<Status>::default();
        let shutdown = Arc::<Shutdown>::default();
        let setup = Setup { role, budget, clock: clock.clone(), status: status.clone(), shutdown: shutdown.clone() };
        let new = Worker::new(Arc::new(discovery), setup).new_tasks();
        let schedule = |task| Scheduled { task, woken: Arc::default(), wait: Wait::Until(clock.now()) };
        let tasks = new.slots.into_iter().chain(new.tables).map(schedule).collect();
        Self { link, status, role, shutdown, tasks, clock: clock.clone() }
    }

    pub fn has_ended(&self) -> bool {
        self.link.is_dead() || self.tasks.iter().all(|task| task.wait == Wait::Done)
    }

    /// Gives a turn to one of the tasks that asked for it. False if none did.
    pub fn take_turn(&mut self, rng: &mut Rng) -> bool {
        let now = self.clock.now();
        // A real worker wakes every task at its end.
        let is_ending = self.shutdown.is_requested();
        let ready: Vec<_> = self.tasks.iter_mut().filter(|task| task.is_ready(now, is_ending)).collect();
        let Some(next) = rng.choice(ready) else { return false };
        next.woken.0.store(false, Ordering::Relaxed);
        next.wait = next.task.turn(&Waker::from(next.woken.clone()));
        true
    }
}
