//! The real pipeline, on generated tables and an in-memory destination, with faults at any call.
//!
//! A seed fixes the tables and the dice. Files are read on real threads, so a failing seed may need several tries.
//! `LAKETAIL_TEST_FAULTS` sets how many faults to run, and `LAKETAIL_TEST_SEED` the first seed.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bench;
mod consumer;
mod destination;
mod events;
mod faults;
mod formats;
mod heartbeats;
mod isolation;
mod link;
mod model;
mod process;
mod sharded;
mod store;
mod table;
mod target;
mod world;
#[allow(dead_code, unused_imports)]
#[path = "../../../changelog/tests/tables/writer/mod.rs"]
mod writer;

use std::collections::BTreeSet;

use consumer::Sight;
use faults::{Fault, Tally};
use store::Flaw;
use world::{Failure, World};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("the variable must hold a number"))
}

/// A run of fewer faults need not meet every kind of fault and every sight.
const THOROUGH_FAULTS: u64 = 1000;
/// How many more faults a thorough run may add while it has not met them all.
const EXTRA_FAULTS: u64 = 10_000;

#[test]
fn every_event_arrives_once_and_in_order_whatever_fails() {
    let wanted = setting("LAKETAIL_TEST_FAULTS", 2000);
    let first_seed = setting("LAKETAIL_TEST_SEED", 1);
    let mut tally = Tally::new();
    let mut unstruck = BTreeSet::from(Fault::ALL);
    let mut unseen = BTreeSet::from(Sight::ALL);
    for seed in first_seed.. {
        let (faults, sights) =
            World::new(seed, None).run().unwrap_or_else(|failure| panic!("seed {seed}: {failure:?}"));
        unstruck.retain(|fault| !faults.contains_key(fault));
        unseen.retain(|sight| !sights.contains(sight));
        faults.into_iter().for_each(|(fault, count)| *tally.entry(fault).or_default() += count);

        // What a seed meets depends on how its threads are timed, so the rare cases may need more seeds.
        let total: u64 = tally.values().sum();
        let is_covered = wanted < THOROUGH_FAULTS || (unstruck.is_empty() && unseen.is_empty());
        if total >= wanted && is_covered {
            println!("{total} faults in seeds {first_seed}..={seed}: {tally:#?}");
            break;
        }
        assert!(total < wanted + EXTRA_FAULTS, "{total} faults never met {unstruck:?} or {unseen:?}");
    }
}

fn is_noticed(flaw: Flaw) -> bool {
    (1..=100).any(|seed| matches!(World::new(seed, Some(flaw)).run(), Err(Failure::WrongEvents(_))))
}

#[test]
fn it_fails_if_the_checkpoint_is_stored_apart_from_the_events() {
    assert!(is_noticed(Flaw::CheckpointApart));
}

#[test]
fn it_fails_without_fencing() {
    assert!(is_noticed(Flaw::NoFencing));
}
