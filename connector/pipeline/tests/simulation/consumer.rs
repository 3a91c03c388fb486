//! Judges a table whose column is renamed. When it settles or is sent again is the pipeline's choice, so no one list
//! of events is right. A strict consumer that goes by column names replays them instead.

use std::collections::{BTreeMap, BTreeSet};

use laketail_changelog::Reason;

use crate::events::{Change, Columns, Event, Name};
use crate::model::Version;

/// What a replay met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    SchemaStep,
    Resend,
    Repair,
    SettledCommits,
    MoreShards,
    FewerShards,
    ShardRolledBack,
}

impl Sight {
    pub const ALL: [Self; 7] = [
        Self::SchemaStep,
        Self::Resend,
        Self::Repair,
        Self::SettledCommits,
        Self::MoreShards,
        Self::FewerShards,
        Self::ShardRolledBack,
    ];
}

/// The rows that a consumer holds.
#[derive(Default)]
pub struct Replica {
    /// By key, the last value that was sent.
    pub values: BTreeMap<i64, i64>,
    /// By key, the names that hold a value.
    filled: BTreeMap<i64, BTreeSet<Name>>,
}

impl Replica {
    pub fn apply(&mut self, change: Change, columns: Columns) -> Result<(), String> {
        let key = change.key();
        let held = self.values.get(&key).copied();
        let (old, new) = match change {
            Change::Create((_, new)) if columns.reason == Reason::Repair => (held, Some(new)),
            Change::Create((_, new)) | Change::Missing((_, new)) => (None, Some(new)),
            Change::Update((_, old), (_, new)) => (Some(old), Some(new)),
            Change::Delete((_, old)) => (Some(old), None),
            Change::Stale(_) => (Some(held.ok_or("the key is not there")?), None),
        };
        require(held == old, "the copy has another row")?;
        let Some(new) = new else {
            self.values.remove(&key);
            self.filled.remove(&key);
            return Ok(());
        };
        self.values.insert(key, new);
        let filled = self.filled.entry(key).or_default();
        filled.retain(|name| columns.nulls & (1 << name) == 0);
        filled.insert(columns.name);
        Ok(())
    }

    /// `name` is what the table calls its column in the end.
    pub fn check_whole(&self, head: &Version, name: Name) -> Result<(), String> {
        require(self.values == head.rows().collect(), "the copy is not the table")?;
        require(self.filled.values().all(|names| *names == [name].into()), "a value is under an old name")
    }
}

#[derive(Default)]
struct Consumer {
    replica: Replica,
    announced: Option<Name>,
    last_step: u64,
    /// The index of the version that the last whole step reached.
    version: usize,
    open: Option<OpenStep>,
    sights: Vec<Sight>,
}

struct OpenStep {
    columns: Columns,
    keys: BTreeSet<i64>,
    is_abandoned: bool,
}

pub fn require(is_true: bool, otherwise: &str) -> Result<(), String> {
    if is_true { Ok(()) } else { Err(otherwise.into()) }
}

/// `name` is what the table calls its column in the end.
pub fn replay(events: &[Event], versions: &[Version], name: Name, settles: bool) -> Result<Vec<Sight>, String> {
    let mut consumer = Consumer::default();
    for (index, event) in events.iter().enumerate() {
        consumer.take(*event, versions, settles).map_err(|fault| format!("event {index}, {event:?}: {fault}"))?;
    }
    require(consumer.open.is_none(), "a step never ended")?;
    require(consumer.announced == Some(name), "the last name was never announced")?;
    consumer.replica.check_whole(versions.last().unwrap(), name)?;
    Ok(consumer.sights)
}

impl Consumer {
    fn take(&mut self, event: Event, versions: &[Version], settles: bool) -> Result<(), String> {
        match event {
            Event::Announced { reason, name, was } => {
                require(was == self.announced, "an announcement is lost or repeated")?;
                require(Some(name) > was, "the schema went backwards")?;
                self.announced = Some(name);
                self.sights.extend((reason == Reason::Schema).then_some(Sight::SchemaStep));
            }
            Event::Begin { step } => {
                require(self.open.is_none() && step > self.last_step, "it begins out of turn")?;
                self.last_step = step;
            }
            Event::Columns(columns) => {
                require(Some(columns.name) == self.announced, "its columns were not announced")?;
                require(!settles || columns.reason != Reason::Commit, "a commit did not settle")?;
                self.open = Some(OpenStep { columns, keys: BTreeSet::new(), is_abandoned: false });
            }
            Event::Change { step, ordinal, change } => {
                require(step == self.last_step, "it is of another step")?;
                self.apply(ordinal, change)?;
            }
            Event::Abandoned => self.open.as_mut().ok_or("no step is open")?.is_abandoned = true,
            Event::Heartbeat(_) | Event::From(_) => return Err("it is among the events".into()),
            Event::End { events, .. } => self.end(events, versions)?,
        }
        Ok(())
    }

    fn apply(&mut self, ordinal: u64, change: Change) -> Result<(), String> {
        let open = self.open.as_mut().ok_or("no step is open")?;
        require(ordinal == open.keys.len() as u64 && open.keys.insert(change.key()), "an event is lost or repeated")?;
        if matches!(change, Change::Missing(_)) {
            self.sights.push(Sight::Repair);
        }
        self.replica.apply(change, open.columns)
    }

    fn end(&mut self, events: u64, versions: &[Version]) -> Result<(), String> {
        let OpenStep { columns, keys, is_abandoned } = self.open.take().ok_or("no step is open")?;
        require(events == keys.len() as u64, "it counts other events")?;
        if is_abandoned {
            return Ok(());
        }
        let version = versions.iter().position(|version| version.commit == columns.commit).unwrap();
        require(self.replica.values == versions[version].rows().collect(), "the copy is not the table at that commit")?;
        if columns.nulls != 0 {
            self.sights.push(Sight::Resend);
        }
        if columns.reason == Reason::Gap && version > self.version + 1 {
            self.sights.push(Sight::SettledCommits);
        }
        self.version = version;
        Ok(())
    }
}
