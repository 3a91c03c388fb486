//! A client that asks about topics, reads them, and belongs to a group. It stands in for `rdkafka`'s consumer,
//! which cannot take [a code that it does not know](super::codes) and hides where a partition ends.

use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::KafkaResult;
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::Fault;
use super::bearers::{Bearers, Enrolment};
use super::codes::{
    code_in, rd_kafka_commit, rd_kafka_committed, rd_kafka_event_error, rd_kafka_fatal_error, rd_kafka_metadata,
    rd_kafka_query_watermark_offsets,
};
use super::diagnosis::Diagnosis;
use super::ffi::{Owned, c_string, millis, owned, partitions_in};
use crate::Record;

/// A change to this member's partitions. It is reported before it takes effect.
pub(crate) enum Rebalance {
    Assigned(Vec<i32>),
    Revoked(Vec<i32>),
    /// The member dropped out of the group, so others may have them already.
    Lost(Vec<i32>),
}

pub(crate) enum Polled<'a> {
    Record(Fetched<'a>),
    /// All that is committed below `offset` was handed over. The partition ends there, or a transaction is open.
    End {
        partition: i32,
        offset: i64,
    },
}

/// A record in librdkafka's buffers.
pub(crate) struct Fetched<'a> {
    message: *const rd_kafka_message_t,
    _event: Owned<rd_kafka_event_t>,
    _consumer: PhantomData<&'a Consumer>,
}

impl Fetched<'_> {
    pub fn record(&self) -> Record<'_> {
        // SAFETY: the message and its bytes belong to the event, which `self` keeps.
        unsafe {
            let message = &*self.message;
            let bytes = |start: *mut c_void, length| {
                (!start.is_null()).then(|| std::slice::from_raw_parts(start.cast::<u8>(), length))
            };
            Record {
                partition: message.partition,
                offset: message.offset,
                key: bytes(message.key, message.key_len),
                value: bytes(message.payload, message.len),
            }
        }
    }
}

/// The cluster's brokers, and how many of them hold one topic.
pub(crate) struct Layout {
    pub brokers: Vec<i32>,
    /// `None` if the topic has no partition.
    pub fewest_replicas: Option<i32>,
}

/// The fields drop in this order, so the enrolment and the queue are gone before their client.
pub(crate) struct Consumer {
    enrolment: Option<Enrolment>,
    queue: Owned<rd_kafka_queue_t>,
    client: Client<Diagnosis>,
    on_rebalance: Box<dyn Fn(Rebalance) + Send + Sync>,
}

// SAFETY: librdkafka's queues may be used from any thread.
unsafe impl Send for Consumer {}
// SAFETY: they do their own locking.
unsafe impl Sync for Consumer {}

impl Consumer {
    pub fn new(config: &ClientConfig) -> KafkaResult<Self> {
        let native = config.create_native_config()?;
        // SAFETY: the config is live.
        unsafe { rd_kafka_conf_set_events(native.ptr(), RD_KAFKA_EVENT_REBALANCE | RD_KAFKA_EVENT_ERROR) };
        let client = Client::new(config, native, rd_kafka_type_t::RD_KAFKA_CONSUMER, Diagnosis::default())?;
        // SAFETY: the client is live. Only one with a group has a consumer's queue, and each has a main queue.
        let queue = unsafe {
            let handle = client.native_ptr();
            if config.get("group.id").is_some() {
                rd_kafka_poll_set_consumer(handle);
                Owned(rd_kafka_queue_get_consumer(handle), rd_kafka_queue_destroy)
            } else {
                Owned(rd_kafka_queue_get_main(handle), rd_kafka_queue_destroy)
            }
        };
        Ok(Self { enrolment: None, queue, client, on_rebalance: Box::new(|_| {}) })
    }

    /// It logs in with their token from now on.
    pub fn enrol(&mut self, bearers: &Arc<Bearers>) {
        // SAFETY: the enrolment is dropped before the client.
        self.enrolment = Some(unsafe { bearers.enrol(self.handle()) });
    }

    pub(super) fn handle(&self) -> *mut rd_kafka_t {
        self.client.native_ptr()
    }

    /// The latest connection error, once.
    pub fn diagnosis(&self) -> Option<Fault> {
        self.client.context().take()
    }

    /// Why the client can do nothing more, if so.
    pub fn fatal_error(&self) -> Option<String> {
        let mut reason = [0 as c_char; 512];
        // SAFETY: the handle is live, and librdkafka ends the text within the buffer.
        unsafe {
            let code = rd_kafka_fatal_error(self.handle(), reason.as_mut_ptr(), reason.len());
            (code != 0).then(|| owned(reason.as_ptr()))
        }
    }

    /// Asks a broker about one topic, or all, and hands its answer to `read`.
    fn with_metadata<T>(
        &self,
        topic: Option<&str>,
        timeout: Duration,
        read: impl FnOnce(&rd_kafka_metadata_t) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        // SAFETY: the handle is live. The topic and the answer are ours, and each is freed once.
        unsafe {
            let topic = match topic {
                Some(name) => {
                    let topic = rd_kafka_topic_new(self.handle(), c_string(name)?.as_ptr(), null_mut());
                    Some(Owned::new(topic, rd_kafka_topic_destroy).ok_or(Code::InvalidTopic)?)
                }
                None => None,
            };
            let only = topic.as_ref().map_or(null_mut(), |topic| topic.0);
            let mut metadata = null();
            let code = rd_kafka_metadata(self.handle(), only.is_null().into(), only, &mut metadata, millis(timeout));
            Fault::check(code, String::new)?;
            let outcome = read(&*metadata);
            rd_kafka_metadata_destroy(metadata);
            outcome
        }
    }

    pub fn broker_count(&self, timeout: Duration) -> Result<usize, Fault> {
        self.with_metadata(None, timeout, |metadata| Ok(metadata.broker_cnt as usize))
    }

    pub fn layout(&self, topic: &str, timeout: Duration) -> Result<Layout, Fault> {
        // SAFETY: each list has as many items as its count says.
        self.with_metadata(Some(topic), timeout, |metadata| unsafe {
            let brokers = (0..metadata.broker_cnt as usize).map(|at| (*metadata.brokers.add(at)).id).collect();
            let topic = metadata.topics;
            let partitions = if metadata.topic_cnt < 1 { 0 } else { (*topic).partition_cnt as usize };
            let fewest_replicas = (0..partitions).map(|at| (*(*topic).partitions.add(at)).replica_cnt).min();
            Ok(Layout { brokers, fewest_replicas })
        })
    }

    /// Of each partition; negative where it has none.
    pub fn leaders(&self, topic: &str, timeout: Duration) -> Result<Vec<i32>, Fault> {
        self.with_metadata(Some(topic), timeout, |metadata| {
            if metadata.topic_cnt < 1 {
                return Err(Code::BadMessage.into());
            }
            let topic = metadata.topics;
            // SAFETY: there is a first topic, and it has `partition_cnt` partitions.
            unsafe {
                Fault::check(code_in(&raw const (*topic).err), String::new)?;
                Ok((0..(*topic).partition_cnt as usize).map(|at| (*(*topic).partitions.add(at)).leader).collect())
            }
        })
    }

    /// A partition's first offset and its end.
    pub fn offsets(&self, topic: &str, partition: i32, timeout: Duration) -> Result<(i64, i64), Fault> {
        let topic = c_string(topic)?;
        let (mut first, mut end) = (-1, -1);
        // SAFETY: the handle is live.
        let code = unsafe {
            let timeout = millis(timeout);
            rd_kafka_query_watermark_offsets(self.handle(), topic.as_ptr(), partition, &mut first, &mut end, timeout)
        };
        Fault::check(code, String::new)?;
        Ok((first, end))
    }

    /// Reads `partitions` from their starts, outside the group.
    pub fn assign(&self, topic: &str, partitions: impl Iterator<Item = i32>) -> Result<(), Fault> {
        let mut list = TopicPartitionList::new();
        for partition in partitions {
            list.add_partition_offset(topic, partition, Offset::Beginning)?;
        }
        // SAFETY: the handle is live, and librdkafka copies the list. Any error is librdkafka's own.
        Fault::check(unsafe { rd_kafka_assign(self.handle(), list.ptr()) } as i32, String::new)
    }

    /// Where the next record of a partition would be. `None` until something was read.
    pub fn position(&self, topic: &str, partition: i32) -> Option<i64> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        // SAFETY: the handle and the list are live. This asks no broker, and leaves the offset unset if it fails.
        unsafe { rd_kafka_position(self.handle(), list.ptr()) };
        match list.elements().first()?.offset() {
            Offset::Offset(position) => Some(position),
            _ => None,
        }
    }

    /// Joins the group. `on_rebalance` is called from [`poll`](Self::poll), and while the consumer is dropped.
    pub fn subscribe(
        &mut self,
        topic: &str,
        on_rebalance: impl Fn(Rebalance) + Send + Sync + 'static,
    ) -> Result<(), Fault> {
        self.on_rebalance = Box::new(on_rebalance);
        let mut list = TopicPartitionList::new();
        list.add_topic_unassigned(topic);
        // SAFETY: the handle is live, and librdkafka copies the list. Any error is librdkafka's own.
        Fault::check(unsafe { rd_kafka_subscribe(self.handle(), list.ptr()) } as i32, String::new)
    }

    pub fn assignment_lost(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { rd_kafka_assignment_lost(self.handle()) == 1 }
    }

    /// Commits the group's offsets, and waits for the answer.
    pub fn commit(&self, offsets: &TopicPartitionList) -> Result<(), Fault> {
        // SAFETY: the handle is live, and librdkafka copies the list.
        Fault::check(unsafe { rd_kafka_commit(self.handle(), offsets.ptr(), 0) }, String::new)
    }

    /// Fills in the group's offsets and their metadata.
    pub fn committed(&self, offsets: &mut TopicPartitionList, timeout: Duration) -> Result<(), Fault> {
        // SAFETY: the handle and the list are live.
        Fault::check(unsafe { rd_kafka_committed(self.handle(), offsets.ptr(), millis(timeout)) }, String::new)
    }

    /// `None` once `timeout` has passed, or after a rebalance.
    pub fn poll(&self, timeout: Duration) -> Option<Result<Polled<'_>, Fault>> {
        let start = Instant::now();
        loop {
            let wait = millis(timeout.saturating_sub(start.elapsed()));
            // SAFETY: the queue is live. The event is ours, and each accessor is used on its own type of event.
            unsafe {
                let event = Owned::new(rd_kafka_queue_poll(self.queue.0, wait), rd_kafka_event_destroy)?;
                match rd_kafka_event_type(event.0) {
                    RD_KAFKA_EVENT_FETCH => return Some(fetched(event).map(Polled::Record)),
                    RD_KAFKA_EVENT_ERROR => return Some(self.end_or_fault(&event)),
                    RD_KAFKA_EVENT_REBALANCE => {
                        self.rebalance(&event);
                        return None;
                    }
                    RD_KAFKA_EVENT_LOG => log(&event),
                    _ => {}
                }
            }
        }
    }

    fn end_or_fault(&self, event: &Owned<rd_kafka_event_t>) -> Result<Polled<'_>, Fault> {
        // SAFETY: the event is live, and the copy of its partition is ours to free.
        unsafe {
            let fault = Fault::from_number(rd_kafka_event_error(event.0));
            if fault.code != Code::PartitionEOF {
                self.client.context().note(fault.code, owned(rd_kafka_event_error_string(event.0)).trim());
                return Err(fault);
            }
            let place = Owned::new(rd_kafka_event_topic_partition(event.0), rd_kafka_topic_partition_destroy);
            let place = place.ok_or(Code::BadMessage)?;
            Ok(Polled::End { partition: (*place.0).partition, offset: (*place.0).offset })
        }
    }

    /// # Safety
    /// `event` is a rebalance.
    unsafe fn rebalance(&self, event: &Owned<rd_kafka_event_t>) {
        // SAFETY: the caller's promise. The list belongs to the event, and any error is ours to free.
        unsafe {
            let list = rd_kafka_event_topic_partition_list(event.0);
            let partitions = partitions_in(list);
            let is_assigned = rd_kafka_event_error(event.0) == Code::AssignPartitions as i32;
            (self.on_rebalance)(if is_assigned {
                Rebalance::Assigned(partitions)
            } else if self.assignment_lost() {
                Rebalance::Lost(partitions)
            } else {
                Rebalance::Revoked(partitions)
            });

            let protocol = rd_kafka_rebalance_protocol(self.handle());
            if !protocol.is_null() && CStr::from_ptr(protocol) == c"COOPERATIVE" {
                let apply = if is_assigned { rd_kafka_incremental_assign } else { rd_kafka_incremental_unassign };
                drop(Owned::new(apply(self.handle(), list), rd_kafka_error_destroy));
            } else {
                rd_kafka_assign(self.handle(), if is_assigned { list } else { null() });
            }
        }
    }
}

impl Drop for Consumer {
    /// Leaves the group. A client that has none, or has failed, refuses to close and need not.
    fn drop(&mut self) {
        // SAFETY: the handle and the queue are live, and any error is ours to free.
        unsafe {
            if Owned::new(rd_kafka_consumer_close_queue(self.handle(), self.queue.0), rd_kafka_error_destroy).is_none()
            {
                while rd_kafka_consumer_closed(self.handle()) == 0 {
                    self.poll(Duration::from_millis(10));
                }
            }
        }
    }
}

/// # Safety
/// `event` is a fetch, and its consumer outlives `'a`.
unsafe fn fetched<'a>(event: Owned<rd_kafka_event_t>) -> Result<Fetched<'a>, Fault> {
    // SAFETY: the caller's promise. The message belongs to the event.
    unsafe {
        let message = rd_kafka_event_message_next(event.0);
        if message.is_null() {
            return Err(Code::BadMessage.into());
        }
        Fault::check(code_in(&raw const (*message).err), String::new)?;
        Ok(Fetched { message, _event: event, _consumer: PhantomData })
    }
}

fn log(event: &Owned<rd_kafka_event_t>) {
    let (mut facility, mut message) = (null(), null());
    // SAFETY: the event is live and owns the texts, which stay null unless it is a log.
    let (facility, message) = unsafe {
        rd_kafka_event_log(event.0, &mut facility, &mut message, &mut 0);
        (owned(facility), owned(message))
    };
    tracing::debug!("librdkafka: {facility} {message}");
}
