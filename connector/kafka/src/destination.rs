//! A pipeline's slots in Kafka. A transactional id fences each one, and a consumer group shares them out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use laketail_checkpoints::full::Checkpoints;
use laketail_checkpoints::{Member, Membership, NewTopic, Store, partition_for};
use laketail_pipeline::destination::{Destination, Group, Members, Ownership};
use laketail_pipeline::shard::{Shard, check_count};
use laketail_pipeline::table_config::TableConfig;
use laketail_pipeline::{Error, Kind, Result};
use parking_lot::Mutex;

use crate::advice::Advise;
use crate::claims::Claims;
use crate::config::{BrokerOptions, TopicOptions};
use crate::events::Encoded;
use crate::new_topics::advised_for;
use crate::size_limits::SizeLimits;
use crate::topic::Topic;
use crate::writer::SlotWriter;

pub struct Kafka {
    pipeline: String,
    store: Arc<Store>,
    checkpoint_topic: NewTopic,
    claims: Arc<Claims>,
    limits: Arc<SizeLimits>,
    /// By table, the topic and the count of those that are given `--shards`.
    shards: Mutex<BTreeMap<String, (String, u32)>>,
    /// While this worker is in the group: its place there, and the label of its table list.
    member: Mutex<Option<(Arc<Membership>, String)>>,
}

impl Kafka {
    /// `common` are the options that are given for all tables. It contacts nobody yet.
    pub fn new(brokers: &BrokerOptions, common: &TopicOptions, pipeline: &str, slots: i32) -> Result<Self> {
        let store = Arc::new(Store::new(brokers.cluster()?, pipeline, slots));
        Ok(Self {
            pipeline: pipeline.into(),
            checkpoint_topic: common.pipeline_topic(store.new_topic()),
            store,
            claims: Arc::default(),
            limits: Arc::default(),
            shards: Mutex::default(),
            member: None.into(),
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn checkpoint_topic(&self) -> &NewTopic {
        &self.checkpoint_topic
    }

    /// Slots cannot be taken away again, so none is added for shards that their topic has too few partitions for.
    fn slots_needed(&self) -> Result<i32> {
        let mut needed = self.store.slot_count();
        let shards = self.shards.lock().clone();
        for (table, (topic, count)) in
            shards.iter().filter(|(_, (_, count))| count.cast_signed() > self.store.slot_count())
        {
            if let Some(partitions) = self.store.cluster().partitions(topic).advised()? {
                check_count(*count, topic, partitions).map_err(|error| error.in_table(table))?;
            }
            needed = needed.max(count.cast_signed());
        }
        Ok(needed)
    }

    fn join_as(&self, label: String) -> Result<()> {
        let membership = Membership::join(&self.store, &label).advised()?;
        // Leaving the group takes a while, so it is done outside the lock.
        let earlier = self.member.lock().replace((Arc::new(membership), label));
        drop(earlier);
        Ok(())
    }

    fn membership(&self) -> Option<Arc<Membership>> {
        self.member.lock().as_ref().map(|(membership, _)| membership.clone())
    }
}

fn check_shards(shard: Shard, topic: &str, options: &TopicOptions) -> Result<()> {
    if !shard.is_whole() && options.transaction_topic.is_some() {
        return Err(Error::usage(
            "--transaction-topic counts whole steps, and shards take theirs each at its own pace",
        )
        .with_advice("Leave out one of the two. --heartbeat tells when all shards have sent a commit"));
    }
    options.partitions.map_or(Ok(()), |partitions| check_count(shard.count, topic, partitions))
}

/// Workers of different releases compare labels, so this hash cannot change.
fn label_of(table_list: &str) -> String {
    format!("{:08x}", partition_for(table_list.as_bytes(), i32::MAX))
}

impl Destination for Kafka {
    type Options = TopicOptions;
    type Batch = Encoded;
    type Target = Topic;
    type Writer = SlotWriter;

    fn pipeline(&self) -> &str {
        &self.pipeline
    }

    fn slot_of(&self, table: &str, shard: u32) -> i32 {
        self.store.slot_of_shard(table, shard)
    }

    fn target(&self, table: &TableConfig, options: &TopicOptions) -> Result<Topic> {
        let name = options.topic_for(&table.name);
        let options = options.for_table(&table.name);
        if table.shard.is_first() {
            check_shards(table.shard, &name, &options)?;
            self.claims.add(&table.id, &name, &options, self.store.topic())?;
            if let Some(count) = table.options.shards {
                self.store.expect_shards();
                self.shards.lock().insert(table.id.clone(), (name.clone(), count));
            }
        }
        Ok(Topic {
            name,
            options,
            table: table.name.to_string(),
            shard: table.shard,
            pipeline: self.pipeline.clone(),
            store: self.store.clone(),
            claims: self.claims.clone(),
            limits: self.limits.clone(),
            slots: self.checkpoint_topic.partitions,
        })
    }

    fn release(&self, table: &str) {
        self.claims.remove(table);
        self.shards.lock().remove(table);
    }

    fn prepare(&self) -> Result<()> {
        let needed = self.slots_needed()?;
        let mut topic = self.checkpoint_topic.clone();
        topic.partitions = Some(needed);
        advised_for(&topic, self.store.prepare_as(&topic))?;
        self.store.add_slots(needed).advised()
    }

    fn open(&self, slot: i32) -> Result<(SlotWriter, Checkpoints)> {
        let gone = || Error::new(Kind::Fenced, format!("slot {slot} has gone to another worker"));
        let lease = self.membership().map(|membership| membership.shared_lease(slot).ok_or_else(gone)).transpose()?;
        SlotWriter::open(&self.store, slot, lease, self.limits.clone())
    }

    fn seize(&self, slot: i32) -> Result<(SlotWriter, Checkpoints)> {
        SlotWriter::open(&self.store, slot, None, self.limits.clone())
    }

    fn read(&self, slot: i32) -> Result<Checkpoints> {
        self.store.read_full(slot).advised()
    }
}

impl Group for Kafka {
    fn join(&self, table_list: &str) -> Result<()> {
        self.join_as(label_of(table_list))
    }

    fn relist(&self, table_list: &str) {
        if let Some((_, label)) = &mut *self.member.lock() {
            *label = label_of(table_list);
        }
    }

    fn leave(&self) {
        let member = self.member.lock().take();
        drop(member);
    }

    fn serve(&self, time: Duration) -> Result<()> {
        self.membership().map_or(Ok(()), |membership| membership.poll(time).advised())
    }

    fn ownership(&self, slot: i32) -> Ownership {
        match self.membership() {
            Some(membership) if membership.is_elsewhere(slot) => Ownership::Elsewhere,
            Some(membership) if membership.lease(slot).is_none() => Ownership::Unassigned,
            _ => Ownership::Ours,
        }
    }

    fn members(&self) -> Result<Members> {
        self.store.cluster().tend();
        let members = self.store.members().advised()?;
        let Some((membership, label)) = self.member.lock().clone() else {
            return Ok(Members { count: members.len(), with_other_tables: members.len() });
        };
        // The brokers have just answered, so this is no outage. It fails while the slots are being shared out.
        let posted = membership.exchange_labels(&label).map_err(Error::failed)?;
        let is_other = |member: &&Member| {
            let new_label = member.slots.iter().find_map(|slot| posted.get(slot));
            *new_label.unwrap_or(&member.label) != label
        };
        let with_other_tables = members.iter().filter(is_other).count();
        // A standby has no slot to post its label on, and none to lose by joining again.
        if membership.is_standing_by() && membership.label() != label {
            self.join_as(label)?;
        }
        Ok(Members { count: members.len(), with_other_tables })
    }

    fn session(&self) -> Duration {
        Membership::session(&self.store)
    }
}
