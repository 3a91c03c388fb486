//! librdkafka's errors, and the one place that says what each means for a worker.

use std::ffi::c_int;

use rdkafka::bindings::{rd_kafka_error_string, rd_kafka_error_t};
use rdkafka::error::KafkaError;
use rdkafka::types::{RDKafkaErrorCode as Code, RDKafkaRespErr};

use super::codes::rd_kafka_error_code;
use super::ffi::owned;
use crate::Error;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub code: Code,
    pub reason: String,
}

impl From<Code> for Fault {
    fn from(code: Code) -> Self {
        Self { code, reason: code.to_string() }
    }
}

impl From<KafkaError> for Fault {
    fn from(error: KafkaError) -> Self {
        error.rdkafka_error_code().map_or_else(|| Self { code: Code::Fail, reason: error.to_string() }, Self::from)
    }
}

impl Fault {
    /// A code that this client does not know is a failure like the brokers' own unknown error.
    pub(super) fn from_number(number: c_int) -> Self {
        match RDKafkaRespErr::try_from(number) {
            Ok(known) if known != RDKafkaRespErr::RD_KAFKA_RESP_ERR_END_ALL => Code::from(known).into(),
            _ => Self { code: Code::Unknown, reason: format!("error code {number}, which this client does not know") },
        }
    }

    /// `reason` gives librdkafka's own words, or nothing.
    pub(super) fn check(number: c_int, reason: impl FnOnce() -> String) -> Result<(), Self> {
        if number == 0 {
            return Ok(());
        }
        let mut fault = Self::from_number(number);
        let reason = reason();
        if !reason.is_empty() {
            fault.reason = reason;
        }
        Err(fault)
    }

    /// # Safety
    /// `error` is null or valid.
    pub(super) unsafe fn check_error(error: *const rd_kafka_error_t) -> Result<(), Self> {
        // SAFETY: the caller's promise. Both functions take null.
        unsafe { Self::check(rd_kafka_error_code(error), || owned(rd_kafka_error_string(error))) }
    }

    pub fn is_refusal(&self) -> bool {
        use Code::*;
        matches!(
            self.code,
            TopicAuthorizationFailed
                | GroupAuthorizationFailed
                | ClusterAuthorizationFailed
                | TransactionalIdAuthorizationFailed
        )
    }

    /// Whether a broker said no to the credentials or the mechanism. librdkafka gives the same code to a connection
    /// that breaks during the handshake, and to a login that it cannot begin, so only its words tell them apart.
    pub fn is_refused_login(&self) -> bool {
        let verdicts = ["SASL authentication error", "handshake failed: Broker:"];
        self.code == Code::Authentication && verdicts.iter().any(|words| self.reason.contains(words))
    }

    /// Whether the brokers lack what was asked for.
    pub fn is_unsupported(&self) -> bool {
        use Code::*;
        matches!(self.code, UnsupportedFeature | UnsupportedVersion | UnsupportedForMessageFormat)
    }

    /// Most faults pass once the slot is opened again, an expired transactional id among them.
    pub fn explain(self, doing: &str, brokers: &str, diagnosis: Option<Self>) -> Error {
        use Code::*;
        let cause = format!("cannot {doing}: {}", self.reason);
        match self.code {
            _ if self.is_refusal() => Error::Refused(format!("{cause}. Grant this user the ACLs that laketail needs")),
            InvalidRecord
            | PolicyViolation
            | InvalidReplicationFactor
            | InvalidPartitions
            | InvalidConfig
            | InvalidTimestamp
            | UnsupportedCompressionType
            | UnsupportedForMessageFormat
            | UnsupportedFeature
            | UnsupportedVersion => Error::Refused(format!("{cause}. Check the topic's and the brokers' settings")),
            InvalidTopic | InvalidTransactionTimeout | InvalidSessionTimeout => Error::Config(cause),
            Fenced | ProducerFenced | InvalidProducerEpoch | TransactionCoordinatorFenced => Error::Fenced(cause),
            _ => Error::Unavailable(format!(
                "cannot {doing} at {brokers}: {}",
                diagnosis.map_or(self.reason.clone(), |diagnosis| format!("{}; {}", self.reason, diagnosis.reason))
            )),
        }
    }
}
