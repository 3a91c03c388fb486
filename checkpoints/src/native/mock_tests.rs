//! The store against librdkafka's mock cluster, which can answer a request with any error code.

use std::ffi::{c_char, c_int};

use rdkafka::ClientConfig;
use rdkafka::bindings::*;
use rdkafka::types::{RDKafkaApiKey as Api, RDKafkaErrorCode as Code};

use super::Consumer;
use super::ffi::owned;
use crate::replay::{Reach, Replay};
use crate::{Checkpoint, Cluster, Connection, Error, Messages, Sizes, Store};

/// Between known codes, just past them, and far past them.
const UNKNOWN_CODES: [c_int; 4] = [105, 134, 135, 10_000];

unsafe extern "C" {
    fn rd_kafka_mock_push_request_errors_array(
        cluster: *mut rd_kafka_mock_cluster_t,
        api: i16,
        count: usize,
        codes: *const c_int,
    );
    fn rd_kafka_mock_topic_set_error(cluster: *mut rd_kafka_mock_cluster_t, topic: *const c_char, code: c_int);
}

/// A broker, which lives in a client of its own, with a topic `orders` and a pipeline `shop` of one slot.
struct Mock(Consumer);

impl Mock {
    fn new() -> Self {
        let mock = Self(Consumer::new(ClientConfig::new().set("test.mock.num.brokers", "1")).unwrap());
        // SAFETY: the cluster is live.
        unsafe {
            rd_kafka_mock_topic_create(mock.raw(), c"orders".as_ptr(), 3, 1);
            rd_kafka_mock_topic_create(mock.raw(), c"shop.checkpoints".as_ptr(), 1, 1);
        }
        mock
    }

    fn raw(&self) -> *mut rd_kafka_mock_cluster_t {
        // SAFETY: the handle is live.
        unsafe { rd_kafka_handle_mock_cluster(self.0.handle()) }
    }

    fn store(&self) -> Store {
        // SAFETY: the cluster is live.
        let brokers = unsafe { owned(rd_kafka_mock_cluster_bootstraps(self.raw())) };
        Store::new(Cluster::new(Connection::new(&brokers, []).unwrap()).unwrap(), "shop", 1)
    }

    fn answer(&self, api: Api, codes: &[c_int]) {
        // SAFETY: the cluster is live, and copies the codes.
        unsafe { rd_kafka_mock_push_request_errors_array(self.raw(), api.into(), codes.len(), codes.as_ptr()) };
    }
}

fn commit(store: &Store, step: u64, messages: Vec<Messages>) -> Result<(), Error> {
    let (writer, _) = store.open(0, Sizes::default(), None)?;
    writer.commit(messages, "db.orders", &Checkpoint { step, ..Checkpoint::default() }).map(drop)
}

#[track_caller]
fn assert_unavailable<T: std::fmt::Debug>(outcome: Result<T, Error>, code: c_int) {
    assert!(matches!(outcome, Err(Error::Unavailable(_))), "{outcome:?} after the code {code}");
}

#[test]
fn an_unknown_code_fails_a_commit() {
    for api in [Api::Produce, Api::EndTxn] {
        for code in UNKNOWN_CODES {
            let mock = Mock::new();
            mock.answer(api, &[code]);
            assert_unavailable(commit(&mock.store(), 1, Vec::new()), code);
        }
    }
}

#[test]
fn an_unknown_code_fails_a_read() {
    for code in UNKNOWN_CODES {
        let mock = Mock::new();
        let store = mock.store();
        commit(&store, 1, Vec::new()).unwrap();
        mock.answer(Api::Fetch, &[code; 10]);
        assert_unavailable(store.read(0), code);

        mock.answer(Api::ListOffsets, &[code; 10]);
        assert_unavailable(store.cluster().extents("orders"), code);

        // SAFETY: the cluster is live.
        unsafe { rd_kafka_mock_topic_set_error(mock.raw(), c"orders".as_ptr(), code) };
        assert_unavailable(store.cluster().partitions("orders"), code);
    }
}

#[test]
fn an_old_end_hides_no_checkpoint() {
    let mock = Mock::new();
    let store = mock.store();
    for step in 1..=3 {
        commit(&store, step, Vec::new()).unwrap();
    }
    let offsets = |end, reach| {
        let mut offsets = Vec::new();
        let replay = Replay::new(store.cluster(), "shop", store.topic()).unwrap();
        let note = |record: crate::Record| {
            offsets.push(record.offset);
            Ok::<_, Error>(())
        };
        replay.run(&[(0, end)], reach, note).unwrap();
        offsets
    };
    for end in [0, 1] {
        assert_eq!(offsets(end, Reach::AtLeast).len(), 3);
    }
    assert_eq!(offsets(1, Reach::Exactly), [0]);
}

#[test]
fn every_batch_of_a_large_transaction_is_sent() {
    let mock = Mock::new();
    let store = mock.store();
    let mut messages = Messages::new("orders".into(), 0);
    messages.bytes = vec![b'x'; 100];
    // Far more than the buffer suggests, so the batches are not those foreseen.
    for at in 0..25_001 {
        messages.push(at % 2, None, Some(0..100));
    }
    commit(&store, 1, vec![messages]).unwrap();
    let mut arrived = [0; 3];
    let count = |record: crate::Record| {
        arrived[record.partition as usize] += 1;
        Ok::<_, Error>(())
    };
    store.replay("orders", 3, count).unwrap();
    assert_eq!(arrived, [12_501, 12_500, 0]);
}

#[test]
fn topics_of_one_name_have_different_identities() {
    let identity = |topic| Mock::new().store().cluster().topic_identity(topic).unwrap();
    let first = identity("orders").unwrap();
    assert_eq!(first.partitions, 3);
    assert!(first.id.is_some());
    assert_ne!(first.id, identity("orders").unwrap().id);
    assert_eq!(identity("missing"), None);
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Error>, words: &str) {
    assert!(matches!(&outcome, Err(Error::Refused(message)) if message.contains(words)), "{outcome:?}");
}

#[test]
fn brokers_with_no_transactions_are_refused_as_such() {
    let mock = Mock::new();
    // SAFETY: the cluster is live.
    unsafe { rd_kafka_mock_set_apiversion(mock.raw(), Api::InitProducerId.into(), -1, -1) };
    assert_refused(commit(&mock.store(), 1, Vec::new()), "the brokers have no transactions");
    assert_refused(mock.store().try_transactions(), "the brokers have no transactions");
}

#[test]
fn a_refused_compression_is_named() {
    for code in [Code::UnsupportedCompressionType, Code::UnsupportedForMessageFormat] {
        let mock = Mock::new();
        mock.answer(Api::Produce, &[code as c_int]);
        assert_refused(commit(&mock.store(), 1, Vec::new()), "do not take batches with lz4 compression");
    }
}
