//! Judges the heartbeats of a run, and tests when there are any.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use laketail_changelog::StorageHook;
use laketail_pipeline::clock::now_ms;
use laketail_pipeline::config::Entry;
use laketail_pipeline::status::TableState;
use parking_lot::Mutex;

use crate::bench::Bench;
use crate::events::{Event, Heartbeat, live_rows};
use crate::process::entry;
use crate::store::Store;
use crate::table::{Kind, Table};
use crate::target::TargetOptions;

/// Each heartbeat must be true of what earlier transactions had stored.
pub fn judge(store: &Store, table: &Table) -> Result<(), String> {
    for (heartbeat, after_events) in store.heartbeats(&table.id) {
        let (earlier, later) = store.events(&table.id).split_at(*after_events);
        let at = table.versions.iter().position(|version| version.commit == heartbeat.commit).unwrap();
        let faults = [
            (live_rows(earlier) != table.versions[at].rows().collect(), "the copy is not the table at its commit"),
            (steps(earlier).any(|step| step > heartbeat.step), "a later step has begun"),
            (steps(later).any(|step| step <= heartbeat.step), "events of its steps come after it"),
            (
                table.versions[at + 1..].iter().any(|version| version.written_ms < heartbeat.time_ms),
                "the table had a later commit at its time",
            ),
        ];
        if let Some((_, fault)) = faults.iter().find(|(is_so, _)| *is_so) {
            return Err(format!("{heartbeat:?}, after {after_events} events: {fault}"));
        }
    }
    Ok(())
}

fn steps(events: &[Event]) -> impl Iterator<Item = u64> {
    events.iter().filter_map(|event| match event {
        Event::Begin { step } | Event::Change { step, .. } | Event::End { step, .. } => Some(*step),
        _ => None,
    })
}

fn beating(table: &Table, seconds: u64) -> Entry<TargetOptions> {
    let target = TargetOptions { heartbeat: Some(Duration::from_secs(seconds)), ..TargetOptions::default() };
    Entry { target, ..entry(table) }
}

fn heard(bench: &Bench, table: &Table) -> Vec<Heartbeat> {
    let store = bench.process.link.store.lock();
    judge(&store, table).unwrap();
    store.heartbeats(&table.id).iter().map(|(heartbeat, _)| *heartbeat).collect()
}

fn plain_tables<const COUNT: usize>() -> [Table; COUNT] {
    std::array::from_fn(|seed| Table::new(Kind::Plain, Rng::with_seed(seed as u64)))
}

#[test]
fn a_quiet_table_has_one_each_interval_whatever_its_poll() {
    let tables = plain_tables::<3>();
    let mut entries = vec![beating(&tables[0], 10), beating(&tables[1], 10), entry(&tables[2])];
    entries[1].options.poll = Duration::from_secs(3600);
    let mut bench = Bench::start(&tables, entries, Arc::new(|_| None));
    bench.run_for(Duration::from_secs(35));
    assert_eq!(tables.each_ref().map(|table| heard(&bench, table).len()), [4, 4, 0]);
}

#[test]
fn a_table_that_every_poll_finds_changed_has_them_too() {
    let mut tables = plain_tables::<1>();
    let mut bench = Bench::start(&tables, vec![beating(&tables[0], 1)], Arc::new(|_| None));
    let id = tables[0].id.clone();
    for count in 1..=5 {
        bench.run_until(|store| store.heartbeats(&id).len() == count);
        tables[0].commit();
    }
    let commits: Vec<_> = heard(&bench, &tables[0]).iter().map(|heartbeat| heartbeat.commit).collect();
    assert_eq!(commits, tables[0].versions[..5].iter().map(|version| version.commit).collect::<Vec<_>>());
}

#[test]
fn a_stopped_table_has_none() {
    let tables = plain_tables::<2>();
    let mut entries: Vec<_> = tables.iter().map(|table| beating(table, 1)).collect();
    entries[0].target.panics = true;
    let mut bench = Bench::start(&tables, entries, Arc::new(|_| None));
    bench.run_until(|store| store.heartbeats(&tables[1].id).len() == 5);
    assert_eq!(bench.state_of(&tables[0]), TableState::Stopped.name());
    assert_eq!(heard(&bench, &tables[0]), []);
}

#[test]
fn its_time_is_from_before_the_table_was_asked() {
    let tables = plain_tables::<1>();
    let calls_ms = Arc::new(Mutex::new(Vec::new()));
    let noted = calls_ms.clone();
    let slow_storage: StorageHook = Arc::new(move |_| {
        noted.lock().push(now_ms());
        std::thread::sleep(Duration::from_millis(2));
        None
    });
    let mut bench = Bench::start(&tables, vec![beating(&tables[0], 1)], slow_storage);
    // The first comes from opening the table, and the second from a poll.
    for count in 1..=2 {
        calls_ms.lock().clear();
        bench.run_until(|store| store.heartbeats(&tables[0].id).len() == count);
        assert!(heard(&bench, &tables[0])[count - 1].time_ms <= calls_ms.lock()[0]);
    }
}
