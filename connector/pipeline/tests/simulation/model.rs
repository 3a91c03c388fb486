//! The events that a history must give, worked out from its rows alone, in the order that the manual promises.

use std::collections::{BTreeMap, BTreeSet};

use crate::events::{Change, Event, Row, live_rows};

/// The table after one commit.
#[derive(Clone, Default)]
pub struct Version {
    pub commit: i64,
    /// By the machine's clock, just after it was made.
    pub written_ms: i64,
    /// By path.
    pub files: BTreeMap<String, Vec<Row>>,
}

/// A load or a reload. Which commit it reads is the pipeline's choice, and all the rest follows from that.
#[derive(Clone, Copy)]
pub struct Load {
    pub commit: i64,
    /// How many events the destination had before it.
    pub after_events: usize,
    pub step: u64,
}

impl Version {
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.files.values().flatten().copied()
    }

    fn changes_since(&self, earlier: &Self) -> Vec<Change> {
        if earlier.files.keys().all(|path| self.files.contains_key(path)) {
            let added = self.files.iter().filter(|(path, _)| !earlier.files.contains_key(*path));
            return added.flat_map(|(_, rows)| rows).copied().map(Change::Create).collect();
        }
        let old: BTreeMap<i64, i64> = earlier.rows().collect();
        let new: BTreeMap<i64, i64> = self.rows().collect();
        let change = |key: i64| match (old.get(&key), new.get(&key)) {
            (Some(old), Some(new)) => (old != new).then_some(Change::Update((key, *old), (key, *new))),
            (Some(old), None) => Some(Change::Delete((key, *old))),
            (None, new) => new.map(|new| Change::Create((key, *new))),
        };
        old.keys().chain(new.keys()).copied().collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
    }
}

/// Every event from the load to the last version. `before` is what the destination had until then.
fn events_from(load: Load, versions: &[Version], before: &[Event]) -> Vec<Event> {
    let versions = &versions[versions.iter().position(|version| version.commit == load.commit).unwrap()..];
    let keys: BTreeSet<i64> = versions[0].rows().map(|(key, _)| key).collect();
    let stale = live_rows(before).into_keys().filter(|key| !keys.contains(key)).map(Change::Stale);
    let loaded: Vec<Change> = stale.chain(versions[0].rows().map(Change::Create)).collect();
    let steps = std::iter::once(loaded).chain(versions.windows(2).map(|pair| pair[1].changes_since(&pair[0])));

    let mut events = Vec::new();
    for (changes, step) in steps.zip(load.step..).filter(|(changes, _)| !changes.is_empty()) {
        events.push(Event::Begin { step });
        events.extend(changes.iter().zip(0..).map(|(change, ordinal)| Event::Change {
            step,
            ordinal,
            change: *change,
        }));
        events.push(Event::End { step, events: changes.len() as u64 });
    }
    events
}

/// What the destination must hold in the end. A reload cuts the events before it short, and ends their step.
pub fn expected_events(loads: &[Load], versions: &[Version]) -> Result<Vec<Event>, String> {
    let mut expected = Vec::new();
    for load in loads {
        expected.truncate(load.after_events);
        if let Some(&Event::Change { step, ordinal, .. }) = expected.last() {
            expected.push(Event::End { step, events: ordinal + 1 });
        }
        if let Some(Event::End { step, .. }) = expected.last()
            && load.step <= *step
        {
            return Err(format!("the step number {} is used again", load.step));
        }
        expected.extend(events_from(*load, versions, &expected));
    }
    Ok(expected)
}
