//! The librdkafka calls that `rdkafka` does not wrap soundly.
//! All of the project's unsafe code is in this module.
#![allow(unsafe_code)]

pub(crate) mod admin;
mod bearers;
mod codes;
mod consumer;
mod diagnosis;
mod fault;
mod ffi;
mod flush;
#[cfg(test)]
mod mock_tests;
mod one_by_one;
mod producer;

use std::ptr::null_mut;

use rdkafka::bindings::rd_kafka_msg_partitioner_murmur2;

pub use bearers::BearerToken;
pub(crate) use bearers::Bearers;
pub(crate) use consumer::{Consumer, Polled, Rebalance};
pub(crate) use fault::Fault;
pub(crate) use producer::Producer;

/// The partition that Kafka's Java client gives `key`.
#[inline]
pub fn partition_for(key: &[u8], partitions: i32) -> i32 {
    // SAFETY: it reads the key's bytes, and ignores the topic and the opaque pointers.
    unsafe {
        rd_kafka_msg_partitioner_murmur2(
            null_mut(),
            key.as_ptr().cast(),
            key.len(),
            partitions.max(1),
            null_mut(),
            null_mut(),
        )
    }
}
