//! One table's list of events in the in-memory destination, and their encoder.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use laketail_changelog::shape;
use laketail_changelog::{ChangeBatch, Op, Picker, View};
use laketail_checkpoints::Settings;
use laketail_checkpoints::full::{Checkpoint, Identities};
use laketail_pipeline::destination::{
    Announcement, Batch, Heartbeat, Keeps, OpenTarget, Reconcile, Scope, StepEncoder, StepInfo, Target,
};
use laketail_pipeline::shard::Shard;
use laketail_pipeline::stream::{BatchInfo, Emit, Encoder};
use laketail_pipeline::{Error, Result};

use crate::events::{self, Change, Columns, Event, Events, PARTITIONS, Row, live_rows, name_of, partition_of};
use crate::link::Link;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct TargetOptions {
    /// Its encoder has a bug.
    pub panics: bool,
    pub has_schema_log: bool,
    pub heartbeat: Option<Duration>,
}

#[derive(Clone)]
pub struct MemoryTarget {
    pub link: Arc<Link>,
    pub table: String,
    pub options: TargetOptions,
}

impl Target for MemoryTarget {
    type Batch = Events;

    fn name(&self) -> &str {
        &self.table
    }

    fn format(&self) -> &str {
        "memory"
    }

    fn keeps(&self) -> Keeps {
        Keeps::Events
    }

    fn schema_log(&self) -> Option<&str> {
        self.options.has_schema_log.then_some("schemas")
    }

    fn heartbeat_interval(&self) -> Option<Duration> {
        self.options.heartbeat
    }

    fn check_options(&self) -> Result<()> {
        Ok(())
    }

    fn was_written(&self) -> Result<bool> {
        self.link.call(|store| Ok(!store.events(&self.table).is_empty()))
    }

    fn check_unused(&self) -> Result<()> {
        if self.was_written()? { Err(Error::decision("it has events, but no checkpoint")) } else { Ok(()) }
    }

    fn bind(&self, _: &View, settings: &mut Settings) -> Result<Identities> {
        settings.partitions = PARTITIONS;
        self.link.call(|_| Ok(Identities::default()))
    }

    fn check_reload(&self, _: Option<&Settings>, _: &Settings) -> Result<()> {
        self.link.call(|_| Ok(()))
    }

    fn open(&self, _: &mut Checkpoint) -> Result<Box<dyn OpenTarget<Events>>> {
        self.link.call(|_| Ok(()))?;
        Ok(Box::new(self.clone()))
    }

    fn abandon(&self, step: u64, _: i64, events: u64) -> Result<Events> {
        let abandoned = self.options.has_schema_log.then_some(Event::Abandoned);
        Ok(Events(abandoned.into_iter().chain([Event::End { step, events }]).collect()))
    }
}

impl OpenTarget<Events> for MemoryTarget {
    fn check(&mut self, _: &Checkpoint) -> Result<()> {
        self.link.call(|_| Ok(()))
    }

    fn encoder(&mut self, step: StepInfo, _: &mut Identities) -> Result<Arc<dyn StepEncoder<Events>>> {
        self.link.call(|_| Ok(()))?;
        let fields = step.view.fields();
        let columns = Columns {
            reason: step.step.reason,
            commit: step.step.to.commit.unwrap(),
            name: name_of(&fields[1].name),
            nulls: fields[2..].iter().map(|field| 1 << name_of(&field.name)).sum(),
        };
        Ok(Arc::new(EventEncoder { target: self.clone(), shard: step.shard, step: step.number, columns }))
    }

    fn announce(&mut self, Announcement { step, fields, changes, .. }: Announcement) -> Result<Events> {
        self.link.call(|_| Ok(()))?;
        let was = changes.first().map(|first| match &first.change {
            shape::Change::Renamed { was } if changes.len() == 1 => name_of(was),
            _ => panic!("the column was only renamed: {changes:?}"),
        });
        Ok(Events(vec![Event::Announced { reason: step.step.reason, name: name_of(&fields[1].name), was }]))
    }

    fn heartbeat(&self, heartbeat: &Heartbeat) -> Result<Events> {
        let Heartbeat { commit, step, time_ms } = heartbeat.clone();
        Ok(Events(vec![Event::Heartbeat(events::Heartbeat { commit: commit.parse().unwrap(), step, time_ms })]))
    }
}

struct EventEncoder {
    target: MemoryTarget,
    shard: Shard,
    step: u64,
    columns: Columns,
}

struct ShardPicker(Shard);

impl Picker for ShardPicker {
    fn pick(&self, _: &View, rows: &RecordBatch) -> Vec<bool> {
        let keys = rows.column(0).as_primitive::<Int64Type>().values();
        keys.iter().map(|key| self.0.has_partition(partition_of(*key))).collect()
    }
}

fn rows(batch: &RecordBatch) -> impl Iterator<Item = Row> {
    let column = |index: usize| batch.column(index).as_primitive::<Int64Type>().values().to_vec();
    column(0).into_iter().zip(column(1))
}

impl Encoder for EventEncoder {
    type Output = Events;

    fn encode(&self, batch: &ChangeBatch, info: BatchInfo) -> Result<Events> {
        assert!(!self.target.options.panics, "the encoder was told to panic");
        assert!(batch.after.columns()[2..].iter().all(|gone| gone.null_count() == gone.len()));
        let mut old = rows(&batch.before);
        let mut new = rows(&batch.after);
        let event = |(op, ordinal): (&Op, u64)| {
            let change = match op {
                Op::Create => Change::Create(new.next().unwrap()),
                Op::Update => Change::Update(old.next().unwrap(), new.next().unwrap()),
                Op::Delete { .. } => Change::Delete(old.next().unwrap()),
            };
            Event::Change { step: self.step, ordinal: self.shard.ordinal(ordinal), change }
        };
        Ok(Events(batch.ops.iter().zip(info.ordinal..).map(event).collect()))
    }

    fn weight(&self, output: &Events) -> usize {
        output.bytes()
    }
}

impl StepEncoder<Events> for EventEncoder {
    fn picker(&self) -> Option<Arc<dyn Picker>> {
        (!self.shard.is_whole()).then(|| Arc::new(ShardPicker(self.shard)) as _)
    }

    fn begin(&self) -> Events {
        let columns = self.target.options.has_schema_log.then_some(Event::Columns(self.columns));
        Events([Event::Begin { step: self.step }].into_iter().chain(columns).collect())
    }

    fn end(&self, events: u64) -> Events {
        Events(vec![Event::End { step: self.step, events }])
    }

    fn reconcile(&self, request: Reconcile, stop: &AtomicBool, emit: Emit<Events>) -> Result<()> {
        let mut copy = self.target.link.call(|store| Ok(live_rows(store.events(&self.target.table))))?;
        copy.retain(|key, _| self.shard.has_partition(partition_of(*key)));
        let mut table = BTreeMap::new();
        request.plan.read(&request.resources, 0, stop, |batch| {
            table.extend(rows(&batch.after));
            true
        })?;
        let mut changes: Vec<_> =
            copy.keys().filter(|key| !table.contains_key(key)).map(|key| Change::Stale(*key)).collect();
        if request.scope != Scope::Deletes {
            changes.extend(table.into_iter().filter_map(|(key, new)| match copy.get(&key) {
                None => Some(Change::Missing((key, new))),
                Some(old) => (*old != new).then_some(Change::Update((key, *old), (key, new))),
            }));
        }
        for (change, ordinal) in changes.into_iter().zip(request.first_ordinal..) {
            if !emit(Events(vec![Event::Change { step: self.step, ordinal: self.shard.ordinal(ordinal), change }]), 1) {
                return Err(Error::failed("nobody takes the changes"));
            }
        }
        Ok(())
    }
}
