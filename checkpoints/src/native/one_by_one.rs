//! Enqueues messages that have headers, which librdkafka's call for a batch does not take.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{null_mut, without_provenance_mut};
use std::time::UNIX_EPOCH;

use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::bindings::{
    rd_kafka_error_destroy, rd_kafka_header_add, rd_kafka_headers_destroy, rd_kafka_headers_new, rd_kafka_message_t,
    rd_kafka_produceva, rd_kafka_t, rd_kafka_topic_t, rd_kafka_vu_s__bindgen_ty_1 as Value,
    rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 as Memory, rd_kafka_vu_t as Argument,
};

use super::Fault;
use super::ffi::Owned;
use crate::Messages;

/// A list with more grows.
const USUAL_HEADERS: usize = 8;

pub(super) struct Refused {
    /// Among the messages. None after it was tried.
    pub index: usize,
    pub bytes: usize,
    pub fault: Fault,
}

/// The size of a reported message's headers, which travels as its opaque pointer. It is 0 for one that was sent in a batch.
pub(super) fn header_bytes(message: &rd_kafka_message_t) -> usize {
    message._private.addr()
}

/// Enqueues the messages from the index `first` on, until one is refused.
///
/// # Safety
/// The handle and its topic are live. The messages' bytes stay in place until they are delivered or the handle is gone.
pub(super) unsafe fn enqueue(
    handle: *mut rd_kafka_t,
    topic: *mut rd_kafka_topic_t,
    messages: &Messages,
    first: usize,
) -> Result<(), Refused> {
    // It spares librdkafka a look at the clock for each message.
    let now_ms = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
    let memory = |range: &Option<Range<usize>>| match range {
        Some(range) => Memory { ptr: messages.bytes[range.clone()].as_ptr().cast_mut().cast(), size: range.len() },
        None => Memory { ptr: null_mut(), size: 0 },
    };
    for (index, span) in messages.spans.iter().enumerate().skip(first) {
        let list = messages.headers.get(span.headers);
        let opaque: *mut c_void = without_provenance_mut(list.bytes());
        // SAFETY: the new list is ours. It copies each name and value, and refuses none.
        let headers = unsafe {
            let headers = Owned(rd_kafka_headers_new(USUAL_HEADERS), rd_kafka_headers_destroy);
            for (name, value) in list {
                let (name_length, value_length) = (name.len() as isize, value.len() as isize);
                rd_kafka_header_add(headers.0, name.as_ptr().cast(), name_length, value.as_ptr().cast(), value_length);
            }
            headers
        };
        let arguments = [
            Argument { vtype: RD_KAFKA_VTYPE_RKT, u: Value { rkt: topic } },
            Argument { vtype: RD_KAFKA_VTYPE_PARTITION, u: Value { i32_: span.partition } },
            Argument { vtype: RD_KAFKA_VTYPE_KEY, u: Value { mem: memory(&span.key) } },
            Argument { vtype: RD_KAFKA_VTYPE_VALUE, u: Value { mem: memory(&span.value) } },
            Argument { vtype: RD_KAFKA_VTYPE_HEADERS, u: Value { headers: headers.0 } },
            Argument { vtype: RD_KAFKA_VTYPE_TIMESTAMP, u: Value { i64_: now_ms } },
            Argument { vtype: RD_KAFKA_VTYPE_OPAQUE, u: Value { ptr: opaque } },
        ];
        // SAFETY: the caller's promise. Any error is ours to free.
        let outcome = unsafe {
            let error = rd_kafka_produceva(handle, arguments.as_ptr(), arguments.len());
            Owned::new(error, rd_kafka_error_destroy).map_or(Ok(()), |error| Fault::check_error(error.0))
        };
        outcome.map_err(|fault| Refused { index, bytes: messages.size_of(span), fault })?;
        // A message that is enqueued owns its headers.
        std::mem::forget(headers);
    }
    Ok(())
}
