//! Blocking admin requests on an existing client. `rdkafka`'s admin client needs a connection and a thread of
//! its own, hides a resource's own error, and cannot describe one group.

use std::collections::{BTreeMap, HashMap};
use std::ptr::null_mut;
use std::time::Duration;

use rdkafka::bindings::*;
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::codes::{code_in, rd_kafka_ConfigResource_error, rd_kafka_event_error, rd_kafka_topic_result_error};
use super::ffi::{Owned, c_string, millis, owned, partitions_in};
use super::{Consumer, Fault};
use crate::{Member, NewTopic, Right, TopicIdentity};

/// The most that librdkafka allows. It aborts the process if it finds a group's coordinator after the request
/// for it has timed out, so that request is left to linger and only the wait for it is limited.
const GROUP_REQUEST_LIFE: Duration = Duration::from_secs(3600);

/// Sends a request with `send`, to `broker` or else wherever librdkafka chooses. librdkafka keeps at it for
/// `life`, and its result is awaited for `wait`.
fn request(
    client: &Consumer,
    broker: Option<i32>,
    (life, wait): (Duration, Duration),
    send: impl FnOnce(*mut rd_kafka_t, *mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
) -> Result<Owned<rd_kafka_event_t>, Fault> {
    let handle = client.handle();
    // SAFETY: the client is live, and each object is freed once, by its own destructor.
    unsafe {
        let options = rd_kafka_AdminOptions_new(handle, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned::new(options, rd_kafka_AdminOptions_destroy).ok_or(Code::Fail)?;
        let queue = Owned::new(rd_kafka_queue_new(handle), rd_kafka_queue_destroy).ok_or(Code::Fail)?;
        rd_kafka_AdminOptions_set_request_timeout(options.0, millis(life), null_mut(), 0);
        if let Some(broker) = broker {
            rd_kafka_AdminOptions_set_broker(options.0, broker, null_mut(), 0);
        }
        send(handle, options.0, queue.0);
        let event = Owned::new(rd_kafka_queue_poll(queue.0, millis(wait)), rd_kafka_event_destroy);
        let event = event.ok_or(Code::OperationTimedOut)?;
        Fault::check(rd_kafka_event_error(event.0), || owned(rd_kafka_event_error_string(event.0)))?;
        Ok(event)
    }
}

/// # Safety
/// `list` returns an array and sets its length, and the array outlives the slice.
unsafe fn array<'a, T>(list: impl FnOnce(*mut usize) -> *mut *const T) -> &'a [*const T] {
    let mut count = 0;
    let first = list(&mut count);
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// `None` if the brokers gave no list.
///
/// # Safety
/// `list` returns null, or an array whose length it sets.
unsafe fn rights(list: impl FnOnce(*mut usize) -> *const rd_kafka_AclOperation_t) -> Option<Vec<Right>> {
    let mut count = 0;
    let first = list(&mut count);
    // SAFETY: the caller's promise.
    let operations = (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, count) })?;
    let right = |operation: &_| match operation {
        rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_READ => Some(Right::Read),
        rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_WRITE => Some(Right::Write),
        _ => None,
    };
    Some(operations.iter().filter_map(right).collect())
}

/// # Safety
/// `options` is valid.
unsafe fn ask_for_rights(options: *mut rd_kafka_AdminOptions_t) {
    // SAFETY: the caller's promise. The error is null, or ours to free.
    unsafe {
        drop(Owned::new(rd_kafka_AdminOptions_set_include_authorized_operations(options, 1), rd_kafka_error_destroy));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Create,
    ValidateOnly,
}

/// `settings` take the place of the topic's own.
pub(crate) fn create_topic(
    client: &Consumer,
    topic: &NewTopic,
    settings: &BTreeMap<String, String>,
    mode: Mode,
    timeout: Duration,
) -> Result<(), Fault> {
    let partitions = topic.partitions.unwrap_or(-1);
    let replicas = topic.replication_factor.unwrap_or(-1);
    // SAFETY: librdkafka copies the strings and the topic. The results belong to `event`, which outlives them.
    unsafe {
        let topic = rd_kafka_NewTopic_new(c_string(&topic.name)?.as_ptr(), partitions, replicas, null_mut(), 0);
        let mut topic = Owned::new(topic, rd_kafka_NewTopic_destroy).ok_or(Code::InvalidPartitions)?;
        for (key, value) in settings {
            rd_kafka_NewTopic_set_config(topic.0, c_string(key)?.as_ptr(), c_string(value)?.as_ptr());
        }
        let event = request(client, None, (timeout, 2 * timeout), |handle, options, queue| {
            rd_kafka_AdminOptions_set_validate_only(options, (mode == Mode::ValidateOnly).into(), null_mut(), 0);
            rd_kafka_CreateTopics(handle, &mut topic.0, 1, options, queue)
        })?;
        let results =
            array(|count| rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event.0), count));
        let result = *results.first().ok_or(Code::BadMessage)?;
        Fault::check(rd_kafka_topic_result_error(result), || owned(rd_kafka_topic_result_error_string(result)))
    }
}

pub(crate) fn create_partitions(client: &Consumer, name: &str, count: i32, timeout: Duration) -> Result<(), Fault> {
    // SAFETY: librdkafka copies the name and the request. The results belong to `event`, which outlives them.
    unsafe {
        let wanted = rd_kafka_NewPartitions_new(c_string(name)?.as_ptr(), count as usize, null_mut(), 0);
        let mut wanted = Owned::new(wanted, rd_kafka_NewPartitions_destroy).ok_or(Code::InvalidPartitions)?;
        let event = request(client, None, (timeout, 2 * timeout), |handle, options, queue| {
            rd_kafka_CreatePartitions(handle, &mut wanted.0, 1, options, queue)
        })?;
        let result = rd_kafka_event_CreatePartitions_result(event.0);
        let result =
            *array(|count| rd_kafka_CreatePartitions_result_topics(result, count)).first().ok_or(Code::BadMessage)?;
        Fault::check(rd_kafka_topic_result_error(result), || owned(rd_kafka_topic_result_error_string(result)))
    }
}

pub(crate) fn describe_topic(
    client: &Consumer,
    name: &str,
    broker: Option<i32>,
    timeout: Duration,
) -> Result<HashMap<String, String>, Fault> {
    describe(client, rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, name, broker, timeout)
}

pub(crate) fn describe_broker(client: &Consumer, id: i32, timeout: Duration) -> Result<HashMap<String, String>, Fault> {
    describe(client, rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_BROKER, &id.to_string(), None, timeout)
}

/// A setting that has no value is empty.
fn describe(
    client: &Consumer,
    kind: rd_kafka_ResourceType_t,
    name: &str,
    broker: Option<i32>,
    timeout: Duration,
) -> Result<HashMap<String, String>, Fault> {
    // SAFETY: librdkafka copies the name and the resource. The results belong to `event`, which outlives them.
    unsafe {
        let resource = rd_kafka_ConfigResource_new(kind, c_string(name)?.as_ptr());
        let mut resource = Owned::new(resource, rd_kafka_ConfigResource_destroy).ok_or(Code::InvalidTopic)?;
        let event = request(client, broker, (timeout, 2 * timeout), |handle, options, queue| {
            rd_kafka_DescribeConfigs(handle, &mut resource.0, 1, options, queue)
        })?;
        let results = array(|count| {
            rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(event.0), count)
        });
        let result = *results.first().ok_or(Code::BadMessage)?;
        Fault::check(rd_kafka_ConfigResource_error(result), || owned(rd_kafka_ConfigResource_error_string(result)))?;
        let entries = array(|count| rd_kafka_ConfigResource_configs(result, count)).iter();
        Ok(entries
            .map(|entry| (owned(rd_kafka_ConfigEntry_name(*entry)), owned(rd_kafka_ConfigEntry_value(*entry))))
            .collect())
    }
}

/// Hands a topic's description to `read`. It lasts for that call only.
fn with_description<T>(
    client: &Consumer,
    name: &str,
    broker: Option<i32>,
    timeout: Duration,
    prepare: impl FnOnce(*mut rd_kafka_AdminOptions_t),
    read: impl FnOnce(*const rd_kafka_TopicDescription_t) -> T,
) -> Result<T, Fault> {
    let name = c_string(name)?;
    // SAFETY: librdkafka copies the name and the collection. The results belong to `event`, which outlives them.
    unsafe {
        let topics = rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let topics = Owned::new(topics, rd_kafka_TopicCollection_destroy).ok_or(Code::InvalidTopic)?;
        let event = request(client, broker, (timeout, 2 * timeout), |handle, options, queue| {
            prepare(options);
            rd_kafka_DescribeTopics(handle, topics.0, options, queue);
        })?;
        let result = rd_kafka_event_DescribeTopics_result(event.0);
        let topic =
            *array(|count| rd_kafka_DescribeTopics_result_topics(result, count)).first().ok_or(Code::BadMessage)?;
        Fault::check_error(rd_kafka_TopicDescription_error(topic))?;
        Ok(read(topic))
    }
}

/// This user's, if the brokers list them.
pub(crate) fn topic_rights(client: &Consumer, name: &str, timeout: Duration) -> Result<Option<Vec<Right>>, Fault> {
    // SAFETY: the options are valid during the call.
    let prepare = |options| unsafe { ask_for_rights(options) };
    // SAFETY: the description is valid during the call.
    let read = |topic| unsafe { rights(|count| rd_kafka_TopicDescription_authorized_operations(topic, count)) };
    with_description(client, name, None, timeout, prepare, read)
}

pub(crate) fn topic_identity(
    client: &Consumer,
    name: &str,
    broker: Option<i32>,
    timeout: Duration,
) -> Result<TopicIdentity, Fault> {
    // SAFETY: the description is valid during the call, and owns the id and its text.
    let read = |topic| unsafe {
        let partitions = array(|count| rd_kafka_TopicDescription_partitions(topic, count)).len() as i32;
        let id = rd_kafka_TopicDescription_topic_id(topic);
        let is_given = rd_kafka_Uuid_most_significant_bits(id) != 0 || rd_kafka_Uuid_least_significant_bits(id) != 0;
        // Kafka writes ids in the alphabet for URLs, and librdkafka does not.
        let id = is_given.then(|| owned(rd_kafka_Uuid_base64str(id)).replace('+', "-").replace('/', "_"));
        TopicIdentity { id, partitions }
    };
    with_description(client, name, broker, timeout, |_| {}, read)
}

/// By partition, where a reader of that isolation level finds its end.
pub(crate) fn ends(
    client: &Consumer,
    topic: &str,
    partitions: i32,
    isolation: rd_kafka_IsolationLevel_t,
    timeout: Duration,
) -> Result<HashMap<i32, i64>, Fault> {
    let mut list = TopicPartitionList::new();
    for partition in 0..partitions {
        list.add_partition_offset(topic, partition, Offset::End)?;
    }
    // SAFETY: librdkafka copies the list, and any error is ours to free. The results belong to `event`, which outlives them.
    unsafe {
        let event = request(client, None, (timeout, 2 * timeout), |handle, options, queue| {
            drop(Owned::new(rd_kafka_AdminOptions_set_isolation_level(options, isolation), rd_kafka_error_destroy));
            rd_kafka_ListOffsets(handle, list.ptr(), options, queue);
        })?;
        let end = |result: &*const rd_kafka_ListOffsetsResultInfo_t| {
            let place = rd_kafka_ListOffsetsResultInfo_topic_partition(*result);
            Fault::check(code_in(&raw const (*place).err), String::new)?;
            Ok(((*place).partition, (*place).offset))
        };
        let result = rd_kafka_event_ListOffsets_result(event.0);
        array(|count| rd_kafka_ListOffsets_result_infos(result, count)).iter().map(end).collect()
    }
}

pub(crate) struct Group {
    pub members: Vec<Member>,
    /// This user's, if the brokers list them.
    pub rights: Option<Vec<Right>>,
}

pub(crate) fn describe_group(client: &Consumer, name: &str, timeout: Duration) -> Result<Group, Fault> {
    let name = c_string(name)?;
    // SAFETY: librdkafka copies the name. The results belong to `event`, which outlives them.
    unsafe {
        let event = request(client, None, (GROUP_REQUEST_LIFE, timeout), |handle, options, queue| {
            ask_for_rights(options);
            rd_kafka_DescribeConsumerGroups(handle, &mut name.as_ptr(), 1, options, queue);
        })?;
        let result = rd_kafka_event_DescribeConsumerGroups_result(event.0);
        let group = *array(|count| rd_kafka_DescribeConsumerGroups_result_groups(result, count))
            .first()
            .ok_or(Code::BadMessage)?;
        Fault::check_error(rd_kafka_ConsumerGroupDescription_error(group))?;
        let members = (0..rd_kafka_ConsumerGroupDescription_member_count(group))
            .map(|at| member(rd_kafka_ConsumerGroupDescription_member(group, at)));
        let rights = rights(|count| rd_kafka_ConsumerGroupDescription_authorized_operations(group, count));
        Ok(Group { members: members.collect(), rights })
    }
}

/// # Safety
/// `described` is valid.
unsafe fn member(described: *const rd_kafka_MemberDescription_t) -> Member {
    // SAFETY: the caller's promise.
    unsafe {
        let list = rd_kafka_MemberAssignment_partitions(rd_kafka_MemberDescription_assignment(described));
        Member::new(
            &owned(rd_kafka_MemberDescription_client_id(described)),
            &owned(rd_kafka_MemberDescription_host(described)),
            partitions_in(list),
        )
    }
}
