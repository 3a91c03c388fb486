//! Reads a topic's committed records up to known ends.

use std::collections::HashMap;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rdkafka::types::RDKafkaErrorCode as Code;

use crate::cluster::TIMEOUT;
use crate::native::{Consumer, Fault, Polled};
use crate::{Cluster, Error, Record, Result};

/// A whole fetch is decompressed at once, and events can shrink a hundredfold. A batch that is larger still comes.
const FETCH_BYTES: &str = "131072";

/// How far to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// To the ends given, however much has been written since.
    Exactly,
    /// To the ends given, and on to wherever the reader finds that the partitions end.
    ///
    /// A broker that has lost a partition can still give its old end, so one answer is not believed. The reader is a
    /// new client that looks up the leader for itself, and brokers check each fetch against the leader's epoch.
    AtLeast,
}

impl Reach {
    /// The first offset that is not wanted.
    fn limit(self, end: i64) -> i64 {
        match self {
            Self::Exactly => end,
            Self::AtLeast => i64::MAX,
        }
    }
}

pub(crate) struct Replay<'a> {
    cluster: &'a Cluster,
    consumer: Consumer,
    topic: &'a str,
}

impl<'a> Replay<'a> {
    pub fn new(cluster: &'a Cluster, group: &str, topic: &'a str) -> Result<Self> {
        let defaults = [("fetch.wait.max.ms", "10"), ("fetch.max.bytes", FETCH_BYTES)];
        let mut config = cluster.connection.consumer_config(group, &defaults);
        config.set("enable.partition.eof", "true");
        // For a consumer it limits only requests, but librdkafka wants it no larger than a fetch.
        config.set("message.max.bytes", FETCH_BYTES);
        Ok(Self { cluster, consumer: cluster.connection.consumer(&config)?, topic })
    }

    fn explain(&self, fault: impl Into<Fault>) -> Error {
        self.cluster.explain(&format!("read the topic {}", self.topic), fault)
    }

    /// A partition is read once the reader is at its end or past it. That the reader has run out of records proves
    /// nothing, since it also does so at an open transaction.
    pub fn run<E: From<Error>>(
        &self,
        ends: &[(i32, i64)],
        reach: Reach,
        mut each: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut unread: HashMap<i32, i64> = ends.iter().copied().collect();
        // Without it, the first fetch waits half a second.
        self.consumer.leaders(self.topic, TIMEOUT).map_err(|fault| self.explain(fault))?;
        self.consumer.assign(self.topic, unread.keys().copied()).map_err(|fault| self.explain(fault))?;

        let mut progress = Progress::new();
        while !unread.is_empty() {
            match self.consumer.poll(Duration::from_millis(10)) {
                Some(Ok(Polled::Record(fetched))) => {
                    let record = fetched.record();
                    let (partition, offset) = (record.partition, record.offset);
                    let limit = unread.get(&partition).map(|end| reach.limit(*end));
                    if let Some(limit) = limit.filter(|limit| offset < *limit) {
                        each(record)?;
                        if offset + 1 < limit {
                            continue;
                        }
                    }
                }
                // Unlike the position, this passes a last marker that compaction has emptied.
                Some(Ok(Polled::End { partition, offset })) => {
                    if unread.get(&partition).is_some_and(|end| offset >= *end) {
                        unread.remove(&partition);
                    }
                }
                // A lost connection is mended by the client. After any other error, records may have been skipped.
                Some(Err(fault)) if !is_lost_connection(&fault) => return Err(self.explain(fault).into()),
                Some(Err(_)) | None => {}
            }
            // Markers and aborted records are not handed over, and show only in the position.
            let position = |partition: i32| self.consumer.position(self.topic, partition).unwrap_or(0);
            unread.retain(|partition, end| position(*partition) < reach.limit(*end));
            let reached = ends.iter().map(|&(partition, end)| match unread.contains_key(&partition) {
                true => position(partition),
                false => end,
            });
            if progress.has_stalled(reached.sum()) {
                return Err(self.explain(Code::OperationTimedOut).into());
            }
        }
        Ok(())
    }

    /// Closing a consumer takes a while, so it is done on the side.
    pub fn close(self) -> JoinHandle<()> {
        let consumer = self.consumer;
        thread::spawn(move || drop(consumer))
    }
}

fn is_lost_connection(fault: &Fault) -> bool {
    matches!(fault.code, Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve)
}

/// The sum of the partitions' positions, and when it last moved.
struct Progress {
    reached: i64,
    moved: Instant,
}

impl Progress {
    fn new() -> Self {
        Self { reached: 0, moved: Instant::now() }
    }

    fn has_stalled(&mut self, reached: i64) -> bool {
        if reached != self.reached {
            *self = Self { reached, moved: Instant::now() };
        }
        self.moved.elapsed() > TIMEOUT
    }
}
