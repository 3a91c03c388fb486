"""What a cluster's administrator does to topics and ACLs."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaException, TopicCollection
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    ResourcePatternType,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic, TopicPartition

from stack.waiting import wait_for


class Admin:
    def __init__(self, brokers: str) -> None:
        self._client = AdminClient({"bootstrap.servers": brokers, "log_level": 0})

    def create(self, *topics: str, partitions: int = 1, settings: Mapping[str, str] | None = None) -> None:
        _finish(
            self._client.create_topics([NewTopic(t, partitions, config=dict(settings or {})) for t in topics])
        )
        self._wait_for_partitions(topics[-1], partitions)

    def delete(self, topic: str) -> None:
        _finish(self._client.delete_topics([topic]))
        self._wait_for_partitions(topic, 0)

    def enlarge(self, topic: str, partitions: int) -> None:
        _finish(self._client.create_partitions([NewPartitions(topic, partitions)]))
        self._wait_for_partitions(topic, partitions)

    def configure(self, topic: str, key: str, value: str) -> None:
        entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        _finish(self._client.incremental_alter_configs([change]))

        def current() -> Any:
            [described] = self._client.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
            return described.result()[key].value

        wait_for(f"{key} of {topic}", lambda: current() == value)

    def cut(self, topic: str, partition: int, offset: int) -> None:
        """Removes the records before `offset`, as retention does."""
        _finish(self._client.delete_records([TopicPartition(topic, partition, offset)]))

    def allow(self, user: str, operation: str, kind: str, name: str) -> None:
        """A name that ends in `*` is a prefix."""
        pattern = ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL
        resource = (ResourceType[kind], name.removesuffix("*"), pattern)
        acl = AclBinding(*resource, f"User:{user}", "*", AclOperation[operation], AclPermissionType.ALLOW)
        _finish(self._client.create_acls([acl]))

    def topics(self) -> set[str]:
        """But for the brokers' own."""
        return {name for name in self._client.list_topics(timeout=30).topics if not name.startswith("__")}

    def groups(self) -> set[str]:
        return {group.group_id for group in self._client.list_consumer_groups().result(90).valid}

    def partitions(self, topic: str) -> int:
        """0 if there is no such topic."""
        found = self._client.list_topics(timeout=30).topics.get(topic)
        return len(found.partitions) if found else 0

    def replicas(self, topic: str) -> int:
        return len(self._client.list_topics(timeout=30).topics[topic].partitions[0].replicas)

    def own_settings(self, topic: str) -> dict[str, str]:
        """Those that are not the brokers' defaults."""
        [described] = self._client.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
        own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
        return {key: entry.value for key, entry in described.result(90).items() if entry.source == own}

    def client_ids(self, group: str) -> list[str]:
        described = self._client.describe_consumer_groups([group])[group].result(90)
        return [member.client_id for member in described.members]

    def slots_of_members(self, group: str) -> list[int]:
        """How many partitions each member has. It is empty while there is no such group."""
        try:
            described = self._client.describe_consumer_groups([group])[group].result(90)
        except KafkaException:
            return []
        return [len(member.assignment.topic_partitions) for member in described.members]

    def topic_id(self, topic: str) -> str:
        """As Kafka's own tools print it."""
        described = self._client.describe_topics(TopicCollection([topic]))[topic].result(90)
        return str(described.topic_id).replace("+", "-").replace("/", "_")

    def _wait_for_partitions(self, topic: str, count: int) -> None:
        wait_for(f"{topic} to have {count} partitions", lambda: self.partitions(topic) == count)


def _finish(requests: Mapping[Any, Future[Any]]) -> None:
    for request in requests.values():
        request.result(90)
