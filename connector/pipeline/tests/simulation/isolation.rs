//! What goes wrong with one table, or with a slot, must cost the other tables nothing, and itself little.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use laketail_changelog::{StorageFault, StorageHook};
use laketail_pipeline::config::Entry;
use laketail_pipeline::status::TableState;
use parking_lot::Mutex;

use crate::bench::Bench;
use crate::model::expected_events;
use crate::process::entry;
use crate::store::Store;
use crate::table::{Kind, Table};
use crate::target::TargetOptions;
use crate::world::load_of;

fn two_tables() -> [Table; 2] {
    [1, 2].map(|seed| Table::new(Kind::Plain, Rng::with_seed(seed)))
}

fn is_loaded(store: &Store, table: &Table) -> bool {
    let Some(first) = store.first_checkpoint(&table.id) else { return false };
    store.events(&table.id) == expected_events(&[load_of(&first, 0)], &table.versions).unwrap()
}

#[test]
fn a_panic_stops_only_its_table() {
    let tables = two_tables();
    let broken = Entry { target: TargetOptions { panics: true, ..TargetOptions::default() }, ..entry(&tables[0]) };
    let mut bench = Bench::start(&tables, vec![broken, entry(&tables[1])], Arc::new(|_| None));
    bench.run_until(|store| is_loaded(store, &tables[1]));
    assert_eq!(bench.state_of(&tables[0]), TableState::Stopped.name());
}

#[test]
fn a_reopened_slot_restarts_only_the_table_whose_commit_was_in_doubt() {
    let tables = two_tables();
    let calls = Arc::new(Mutex::new(Vec::<String>::new()));
    let noted = calls.clone();
    let storage: StorageHook = Arc::new(move |location| {
        noted.lock().push(location.into());
        None
    });
    let mut bench = Bench::start(&tables, tables.iter().map(entry).collect(), storage);
    bench.run_until(|store| tables.iter().all(|table| store.events(&table.id).len() > 2));
    bench.process.link.store.lock().fence(0);
    calls.lock().clear();
    bench.run_until(|store| tables.iter().all(|table| is_loaded(store, table)));

    // Only a table that starts again reads its metadata again.
    let is_metadata = |path: &String| path.ends_with("v1.metadata.json") || path.ends_with("00000000000000000000.json");
    let was_restarted =
        |table: &&Table| calls.lock().iter().any(|path| path.contains(&table.location) && is_metadata(path));
    assert_eq!(tables.iter().filter(was_restarted).count(), 1);
}

#[test]
fn outages_do_not_begin_the_settling_again() {
    let mut tables = [Table::new(Kind::Plain, Rng::with_seed(1))];
    let is_down = Arc::new(AtomicBool::new(false));
    let switch = is_down.clone();
    let storage: StorageHook = Arc::new(move |_| switch.load(Ordering::SeqCst).then_some(StorageFault::Unavailable));
    let mut waiting = entry(&tables[0]);
    waiting.options.settle = Some(Duration::from_secs(30));
    let mut bench = Bench::start(&tables, vec![waiting], storage);
    bench.run_until(|store| is_loaded(store, &tables[0]));
    let loaded = bench.process.link.store.lock().events(&tables[0].id).len();

    (0..3).for_each(|_| tables[0].commit());
    for _ in 0..2 {
        bench.run_for(Duration::from_secs(10));
        assert_eq!(bench.state_of(&tables[0]), TableState::Following.name());
        is_down.store(true, Ordering::SeqCst);
        bench.run_for(Duration::from_secs(2));
        assert_eq!(bench.state_of(&tables[0]), TableState::Retrying.name());
        is_down.store(false, Ordering::SeqCst);
    }
    assert_eq!(bench.process.link.store.lock().events(&tables[0].id).len(), loaded);
    let (clock, back_at) = (bench.clock.clone(), bench.clock.now());
    bench.run_until(|store| store.events(&tables[0].id).len() > loaded);
    assert!(clock.since(back_at) < Duration::from_secs(30));
}
