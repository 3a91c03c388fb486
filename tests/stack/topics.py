"""Reads a topic as a `read_committed` consumer does."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, cast

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from stack.waiting import wait_for

_REQUEST_SECONDS = 30
# What a broker answers for a moment after a topic is made, or after it restarts.
_NO_LEADER_YET = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)


@dataclass(frozen=True, slots=True)
class Record:
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, Any], ...] = ()
    offset: int | None = field(default=None, compare=False)


class TopicReader:
    """Collects a topic's committed records from its start. It never creates the topic or joins a group."""

    def __init__(self, brokers: str, topic: str) -> None:
        self.topic = topic
        self._brokers = brokers
        self._connect()

    def start_again(self) -> None:
        """For a topic that was deleted. The old clients would keep their place in the new one."""
        self.close()
        self._connect()

    def _connect(self) -> None:
        settings: dict[str, str | int] = {
            "bootstrap.servers": self._brokers,
            "group.id": "test-reader",
            "enable.auto.commit": "false",
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
            "reconnect.backoff.max.ms": 500,
            "log_level": 2,
        }
        self._committed = Consumer({**settings, "isolation.level": "read_committed"})
        # A `read_committed` client's idea of the end stops at the first open transaction.
        self._uncommitted = Consumer({**settings, "isolation.level": "read_uncommitted"})
        self._assigned: list[TopicPartition] = []
        self._records: dict[int, list[Record]] = defaultdict(list)

    def close(self) -> None:
        self._committed.close()
        self._uncommitted.close()

    def partition_count(self) -> int:
        """0 while the topic does not exist."""
        metadata = self._committed.list_topics(self.topic, timeout=_REQUEST_SECONDS)
        return len(metadata.topics[self.topic].partitions)

    def end_offsets(self) -> list[int]:
        """Each partition's true end, which counts markers and uncommitted records too."""
        return [self._end_offset(self._uncommitted, partition) for partition in range(self.partition_count())]

    def readable_ends(self) -> list[int]:
        """How far each partition can be read just now, which is up to its first open transaction."""
        return [self._end_offset(self._committed, partition) for partition in range(self.partition_count())]

    def so_far(self) -> list[list[Record]]:
        """Each partition's records that have arrived, with no wait for open transactions."""
        if not self._assigned:
            partitions = range(self.partition_count())
            self._assigned = [TopicPartition(self.topic, number, OFFSET_BEGINNING) for number in partitions]
            self._committed.assign(self._assigned)
        while messages := self._committed.consume(50_000, timeout=0.01):
            for message in messages:
                if (error := message.error()) is not None:
                    raise KafkaException(error)
                headers = tuple(cast(list[tuple[str, Any]], message.headers() or []))
                record = Record(message.key(), message.value(), headers, message.offset())
                self._records[message.partition() or 0].append(record)
        return [self._records[place.partition] for place in self._assigned]

    def to_the_end(self) -> list[list[Record]]:
        """Each partition's records, once every transaction that has begun is decided."""
        ends = self.end_offsets()

        def reached() -> bool:
            self.so_far()
            places = self._committed.position(self._assigned) if self._assigned else []
            offsets = {place.partition: max(place.offset, 0) for place in places}
            return all(offsets.get(partition, 0) >= end for partition, end in enumerate(ends))

        wait_for(f"the end of {self.topic}", reached, every=0.01)
        return self.so_far()

    def _end_offset(self, client: Consumer, partition: int) -> int:
        def watermarks() -> tuple[int, int] | None:
            try:
                place = TopicPartition(self.topic, partition)
                return client.get_watermark_offsets(place, timeout=_REQUEST_SECONDS)
            except KafkaException as failure:
                if failure.args[0].code() in _NO_LEADER_YET:
                    return None
                raise

        return wait_for(f"a leader of {self.topic}", watermarks)[1]
