//! Keeps a client's latest connection error, since the call that it fails says only that it timed out.

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::Fault;

#[derive(Default)]
pub(super) struct Diagnosis(Mutex<Option<Fault>>);

impl Diagnosis {
    pub fn note(&self, code: Code, reason: &str) {
        tracing::debug!("librdkafka: {reason}");
        if code != Code::AllBrokersDown {
            *self.0.lock() = Some(Fault { code, reason: reason.into() });
        }
    }

    pub fn take(&self) -> Option<Fault> {
        self.0.lock().take()
    }
}

impl ClientContext for Diagnosis {}
