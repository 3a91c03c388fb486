//! A transactional producer. `rdkafka`'s own cannot send in batches, and cannot see a request being resent.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::bindings::*;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr};

use super::Fault;
use super::bearers::{Bearers, Enrolment};
use super::codes::code_in;
use super::diagnosis::Diagnosis;
use super::ffi::{Owned, c_string, millis, owned};
use super::flush::{Backlog, Schedule, Size, Wait};
use super::one_by_one::{self, Refused};
use crate::Messages;
use crate::messages::Span;

const LINGER: &str = "linger.ms";
/// The most that librdkafka takes.
const LONGEST_LINGER_MS: usize = 900_000;
const END_TXN: i16 = 26;
const NO_ERROR: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;

/// What librdkafka's callbacks report, from any thread.
#[derive(Default)]
struct Reports {
    commit_requests: AtomicU32,
    failure: Mutex<Option<Fault>>,
    largest_refused: AtomicUsize,
    diagnosis: Diagnosis,
}

impl Reports {
    fn fail(&self, message: &rd_kafka_message_t) {
        let bytes = message.len + message.key_len + one_by_one::header_bytes(message);
        self.keep(Fault::from_number(code_of(message)), bytes);
    }

    /// Keeps the first failure that is a cause, rather than the purge that follows it. `bytes` is its message's size.
    fn keep(&self, fault: Fault, bytes: usize) {
        if matches!(fault.code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) {
            self.largest_refused.fetch_max(bytes, Ordering::Relaxed);
        }
        let mut failure = self.failure.lock();
        if failure.as_ref().is_none_or(|first| is_consequence(first.code)) {
            *failure = Some(fault);
        }
    }
}

fn code_of(message: &rd_kafka_message_t) -> c_int {
    // SAFETY: the field is that of a live message.
    unsafe { code_in(&raw const message.err) }
}

fn is_consequence(code: Code) -> bool {
    matches!(code, Code::PurgeQueue | Code::PurgeInflight | Code::State | Code::Fatal | Code::OutOfOrderSequenceNumber)
}

/// A numeric option, under any of its names. `None` for a topic's option that is not set.
fn number(config: &NativeClientConfig, key: &str) -> Option<usize> {
    config.get(key).ok()?.parse().ok()
}

/// Each transaction ends in a flush, so lingering delays nothing. librdkafka wants it to end before a message
/// times out, which a time-out of 0 leaves to the transaction's.
fn longest_linger_ms(config: &NativeClientConfig) -> usize {
    let timeouts = ["message.timeout.ms", "transaction.timeout.ms"].map(|key| number(config, key));
    timeouts.into_iter().flatten().filter(|timeout| *timeout > 0).fold(LONGEST_LINGER_MS, usize::min) - 1
}

/// The fields drop in this order, so librdkafka is gone before anything that it points at.
pub(crate) struct Producer {
    enrolment: Option<Enrolment>,
    topics: HashMap<Arc<str>, Owned<rd_kafka_topic_t>>,
    handle: Owned<rd_kafka_t>,
    in_flight: Vec<Messages>,
    reports: Arc<Reports>,
    batch: Size,
    is_in_transaction: bool,
}

// SAFETY: librdkafka's handles and topics may be used from any thread, and the other fields are `Send`.
unsafe impl Send for Producer {}

impl Producer {
    pub fn new(mut config: ClientConfig, batch_bytes: usize) -> Result<Self, String> {
        let native = |config: &ClientConfig| config.create_native_config().map_err(|_| "its options conflict");
        config.set("batch.size", batch_bytes.to_string());
        if config.get(LINGER).is_none() {
            config.set(LINGER, longest_linger_ms(&native(&config)?).to_string());
        }
        let config = native(&config)?;
        let batch = Size {
            messages: number(&config, "batch.num.messages").unwrap_or(usize::MAX),
            bytes: number(&config, "message.max.bytes").unwrap_or(usize::MAX).min(batch_bytes),
        };
        let reports = Arc::<Reports>::default();
        let opaque = Arc::as_ptr(&reports).cast_mut().cast();
        let mut cause = [0 as c_char; 512];
        // SAFETY: `reports` outlives the handle. On success `rd_kafka_new` owns the config, so it is forgotten.
        let handle = unsafe {
            rd_kafka_conf_set_opaque(config.ptr(), opaque);
            rd_kafka_conf_set_dr_msg_cb(config.ptr(), Some(on_delivery));
            rd_kafka_conf_set_error_cb(config.ptr(), Some(on_error));
            rd_kafka_conf_set_log_cb(config.ptr(), Some(on_log));
            rd_kafka_conf_interceptor_add_on_new(config.ptr(), c"laketail".as_ptr(), Some(on_new), opaque);
            let handle =
                rd_kafka_new(rd_kafka_type_t::RD_KAFKA_PRODUCER, config.ptr(), cause.as_mut_ptr(), cause.len());
            Owned::new(handle, rd_kafka_destroy).ok_or_else(|| owned(cause.as_ptr()))?
        };
        std::mem::forget(config);
        Ok(Self {
            enrolment: None,
            topics: HashMap::new(),
            handle,
            in_flight: Vec::new(),
            reports,
            batch,
            is_in_transaction: false,
        })
    }

    /// It logs in with their token from now on.
    pub fn enrol(&mut self, bearers: &Arc<Bearers>) {
        // SAFETY: the enrolment is dropped before the handle.
        self.enrolment = Some(unsafe { bearers.enrol(self.handle.0) });
    }

    pub fn diagnosis(&self) -> Option<Fault> {
        self.reports.diagnosis.take()
    }

    /// The size of the largest message in a batch that was refused as too large.
    pub fn largest_refused(&self) -> usize {
        self.reports.largest_refused.load(Ordering::Relaxed)
    }

    pub fn poll(&mut self) {
        // SAFETY: the handle is live.
        unsafe { rd_kafka_poll(self.handle.0, 0) };
    }

    /// Runs one of the transaction calls.
    fn call(&mut self, function: impl FnOnce(*mut rd_kafka_t) -> *mut rd_kafka_error_t) -> Result<(), Fault> {
        // SAFETY: they return null, or an error that the caller frees.
        let outcome = unsafe {
            Owned::new(function(self.handle.0), rd_kafka_error_destroy)
                .map_or(Ok(()), |error| Fault::check_error(error.0))
        };
        outcome.inspect_err(|_| self.poll())
    }

    pub fn init(&mut self, timeout: Duration) -> Result<(), Fault> {
        // SAFETY: the handle is live.
        self.call(|handle| unsafe { rd_kafka_init_transactions(handle, millis(timeout)) })
    }

    pub fn abort(&mut self, timeout: Duration) {
        // SAFETY: the handle is live.
        let aborted = self.call(|handle| unsafe { rd_kafka_abort_transaction(handle, millis(timeout)) });
        tracing::debug!("aborting the transaction: {aborted:?}");
    }

    /// Delivers `all` within the open transaction, or a new one. It gives up after `patience` with no progress. After an
    /// error, do nothing with the producer but abort.
    pub fn deliver(&mut self, all: impl Iterator<Item = Messages>, patience: Duration) -> Result<(), Fault> {
        if !self.is_in_transaction {
            // SAFETY: the handle is live.
            self.call(|handle| unsafe { rd_kafka_begin_transaction(handle) })?;
            self.is_in_transaction = true;
        }
        for messages in all {
            self.send(messages, patience)?;
        }
        self.flush(Backlog::of(&self.in_flight, self.batch), patience)?;
        self.in_flight.clear();
        Ok(())
    }

    /// Delivers `all` and commits, and says how many times the request to commit was sent.
    pub fn transaction(&mut self, all: impl Iterator<Item = Messages>, patience: Duration) -> Result<u32, Fault> {
        self.deliver(all, patience)?;
        self.reports.commit_requests.store(0, Ordering::SeqCst);
        // SAFETY: the handle is live.
        self.call(|handle| unsafe { rd_kafka_commit_transaction(handle, millis(patience)) })?;
        self.is_in_transaction = false;
        Ok(self.reports.commit_requests.load(Ordering::SeqCst))
    }

    fn topic(&mut self, name: &Arc<str>) -> Result<*mut rd_kafka_topic_t, Fault> {
        if !self.topics.contains_key(name) {
            // SAFETY: the handle is live, and outlives its topics.
            let topic = unsafe {
                Owned::new(
                    rd_kafka_topic_new(self.handle.0, c_string(name)?.as_ptr(), null_mut()),
                    rd_kafka_topic_destroy,
                )
            };
            self.topics.insert(name.clone(), topic.ok_or(Code::InvalidTopic)?);
        }
        Ok(self.topics[name].0)
    }

    fn send(&mut self, mut messages: Messages, patience: Duration) -> Result<(), Fault> {
        messages.sort_by_partition();
        let topic = self.topic(&messages.topic)?;
        if !messages.headers.is_empty() {
            return self.send_one_by_one(topic, messages, patience);
        }
        let part = |range: &Option<Range<usize>>| {
            range.clone().map_or((null_mut(), 0), |range| {
                (messages.bytes[range.clone()].as_ptr().cast_mut().cast(), range.len())
            })
        };
        let describe = |span: &Span| {
            let ((key, key_len), (payload, len)) = (part(&span.key), part(&span.value));
            rd_kafka_message_t {
                err: NO_ERROR,
                rkt: null_mut(),
                partition: span.partition,
                payload,
                len,
                key,
                key_len,
                offset: 0,
                _private: null_mut(),
            }
        };
        let mut described: Vec<_> = messages.spans.iter().map(describe).collect();
        // From here on librdkafka points into the bytes, which moving their `Vec` does not move.
        self.in_flight.push(messages);

        for mut unsent in described.chunk_by_mut(|a, b| a.partition == b.partition) {
            while let Some(first) = unsent.first() {
                // SAFETY: the keys and values stay in `in_flight` until they are delivered or the handle is gone.
                unsafe {
                    rd_kafka_produce_batch(topic, first.partition, 0, unsent.as_mut_ptr(), unsent.len() as c_int)
                };
                // A refused message does not fail the transaction by itself. A full queue refuses all the rest.
                let Some(refused) = unsent.iter().position(|message| code_of(message) != 0) else { break };
                if code_of(&unsent[refused]) != Code::QueueFull as c_int || (refused == 0 && self.waiting() == 0) {
                    self.reports.fail(&unsent[refused]);
                }
                self.flush(Backlog::ManyBatches { last: usize::MAX }, patience)?;
                unsent = &mut unsent[refused..];
            }
        }
        Ok(())
    }

    fn send_one_by_one(
        &mut self,
        topic: *mut rd_kafka_topic_t,
        messages: Messages,
        patience: Duration,
    ) -> Result<(), Fault> {
        let last = self.in_flight.len();
        self.in_flight.push(messages);
        let mut retried = None;
        loop {
            // SAFETY: the keys and values stay in `in_flight` until they are delivered or the handle is gone.
            let outcome =
                unsafe { one_by_one::enqueue(self.handle.0, topic, &self.in_flight[last], retried.unwrap_or(0)) };
            let Err(Refused { index, bytes, fault }) = outcome else { return Ok(()) };
            // The flush empties a full queue. A message that is refused even then will never fit.
            if fault.code != Code::QueueFull || retried == Some(index) {
                self.reports.keep(fault, bytes);
            }
            self.flush(Backlog::ManyBatches { last: usize::MAX }, patience)?;
            retried = Some(index);
        }
    }

    fn waiting(&self) -> usize {
        // SAFETY: the handle is live.
        unsafe { rd_kafka_outq_len(self.handle.0) as usize }
    }

    /// Waits until all is delivered, and fails if anything was not.
    fn flush(&mut self, backlog: Backlog, patience: Duration) -> Result<(), Fault> {
        let mut waiting = self.waiting();
        let mut last_delivery = Instant::now();
        let mut schedule = Schedule::default();
        loop {
            // SAFETY: the handle is live.
            unsafe {
                match schedule.next(backlog, waiting, last_delivery.elapsed()) {
                    Wait::Flushing(time) => _ = rd_kafka_flush(self.handle.0, millis(time)),
                    Wait::Idle(time) => _ = rd_kafka_poll(self.handle.0, millis(time)),
                }
            }
            // A message counts as waiting until its failure is reported, so this is read first.
            let still_waiting = self.waiting();
            let failure = self.reports.failure.lock().clone();
            match failure {
                // Beginning again cannot succeed now, and says what ended the transaction.
                Some(fault) if is_consequence(fault.code) => return Err(self.cause().unwrap_or(fault)),
                Some(fault) => return Err(fault),
                None if still_waiting == 0 => return Ok(()),
                None if still_waiting < waiting => {
                    waiting = still_waiting;
                    last_delivery = Instant::now();
                    schedule = Schedule::default();
                }
                None if last_delivery.elapsed() > patience => return Err(Code::MessageTimedOut.into()),
                None => {}
            }
        }
    }

    fn cause(&mut self) -> Option<Fault> {
        // SAFETY: the handle is live.
        self.call(|handle| unsafe { rd_kafka_begin_transaction(handle) }).err()
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        // SAFETY: the handle is live. Undelivered messages must be taken back before it can be destroyed.
        unsafe {
            rd_kafka_purge(
                self.handle.0,
                RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING,
            )
        };
        self.poll();
    }
}

unsafe extern "C" fn on_new(
    handle: *mut rd_kafka_t,
    _: *const rd_kafka_conf_t,
    opaque: *mut c_void,
    _: *mut c_char,
    _: usize,
) -> RDKafkaRespErr {
    // SAFETY: this is where librdkafka lets a handle's interceptors be added.
    unsafe { rd_kafka_interceptor_add_on_request_sent(handle, c"laketail".as_ptr(), Some(on_request_sent), opaque) }
}

unsafe extern "C" fn on_request_sent(
    _: *mut rd_kafka_t,
    _: c_int,
    _: *const c_char,
    _: i32,
    api_key: i16,
    _: i16,
    _: i32,
    _: usize,
    opaque: *mut c_void,
) -> RDKafkaRespErr {
    if api_key == END_TXN {
        // SAFETY: `opaque` is the producer's `Reports`.
        unsafe { &*opaque.cast::<Reports>() }.commit_requests.fetch_add(1, Ordering::SeqCst);
    }
    NO_ERROR
}

unsafe extern "C" fn on_delivery(_: *mut rd_kafka_t, message: *const rd_kafka_message_t, opaque: *mut c_void) {
    // SAFETY: the message is valid during the call, and `opaque` is the producer's `Reports`.
    let (message, reports) = unsafe { (&*message, &*opaque.cast::<Reports>()) };
    if code_of(message) != 0 {
        reports.fail(message);
    }
}

unsafe extern "C" fn on_error(_: *mut rd_kafka_t, code: c_int, reason: *const c_char, opaque: *mut c_void) {
    // SAFETY: `reason` is a C string, and `opaque` is the producer's `Reports`.
    let (reason, reports) = unsafe { (owned(reason), &*opaque.cast::<Reports>()) };
    reports.diagnosis.note(Fault::from_number(code).code, &reason);
}

unsafe extern "C" fn on_log(_: *const rd_kafka_t, _: c_int, facility: *const c_char, message: *const c_char) {
    // SAFETY: both are C strings.
    let (facility, message) = unsafe { (owned(facility), owned(message)) };
    tracing::debug!("librdkafka: {facility} {message}");
}
