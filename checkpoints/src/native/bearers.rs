//! The clients that log in with one OAUTHBEARER token.
//!
//! Each new token is handed to all of them at once. So no client has to be polled to get it, which one that waits
//! within a transaction is not.

use std::ffi::{CString, c_char};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use rdkafka::bindings::{rd_kafka_oauthbearer_set_token, rd_kafka_t};
use rdkafka::types::RDKafkaRespErr;

use super::ffi::owned;

/// Has no `Debug`, since it is a secret.
#[doc(hidden)]
#[derive(Clone)]
#[non_exhaustive]
pub struct BearerToken {
    value: CString,
    /// librdkafka only shows it in errors.
    principal: CString,
    /// Each key is followed by its value.
    extensions: Vec<CString>,
    pub(crate) expires_at: SystemTime,
}

impl BearerToken {
    /// `None` if a text has a NUL. `extensions` are those of SASL.
    pub fn new(value: &str, principal: &str, extensions: &[(String, String)], expires_at: SystemTime) -> Option<Self> {
        let c_string = |text: &str| CString::new(text).ok();
        let extensions = extensions.iter().flat_map(|(key, value)| [c_string(key), c_string(value)]);
        Some(Self {
            value: c_string(value)?,
            principal: c_string(principal)?,
            extensions: extensions.collect::<Option<_>>()?,
            expires_at,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Handle(*mut rd_kafka_t);

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Handle {}

impl Handle {
    /// # Safety
    /// The handle is live.
    unsafe fn set_token(self, token: &BearerToken) {
        let mut extensions: Vec<_> = token.extensions.iter().map(|text| text.as_ptr()).collect();
        let since_epoch = token.expires_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        // librdkafka counts in microseconds.
        let expiry_ms = since_epoch.as_millis().min(i64::MAX as u128 / 2000) as i64;
        let mut cause = [0 as c_char; 512];
        // SAFETY: the caller's promise. librdkafka copies the texts, and ends the cause within its buffer.
        unsafe {
            let outcome = rd_kafka_oauthbearer_set_token(
                self.0,
                token.value.as_ptr(),
                expiry_ms,
                token.principal.as_ptr(),
                extensions.as_mut_ptr(),
                extensions.len(),
                cause.as_mut_ptr(),
                cause.len(),
            );
            if outcome != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
                tracing::debug!("librdkafka took no token: {}", owned(cause.as_ptr()));
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Bearers(Mutex<Enrolled>);

#[derive(Default)]
struct Enrolled {
    /// Each is live while it is listed.
    handles: Vec<Handle>,
    token: Option<BearerToken>,
}

impl Bearers {
    /// For every login from now on. librdkafka logs an open connection in again when its broker asks for that.
    pub fn hand_out(&self, token: BearerToken) {
        let mut enrolled = self.0.lock();
        for handle in &enrolled.handles {
            // SAFETY: it is listed, and the lock keeps it so.
            unsafe { handle.set_token(&token) };
        }
        enrolled.token = Some(token);
    }

    /// # Safety
    /// `handle` is live until the enrolment is dropped.
    pub(super) unsafe fn enrol(self: &Arc<Self>, handle: *mut rd_kafka_t) -> Enrolment {
        let handle = Handle(handle);
        let mut enrolled = self.0.lock();
        if let Some(token) = &enrolled.token {
            // SAFETY: the caller's promise.
            unsafe { handle.set_token(token) };
        }
        enrolled.handles.push(handle);
        Enrolment { bearers: self.clone(), handle }
    }
}

/// A client gets tokens until this is dropped.
pub(super) struct Enrolment {
    bearers: Arc<Bearers>,
    handle: Handle,
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        self.bearers.0.lock().handles.retain(|handle| *handle != self.handle);
    }
}
