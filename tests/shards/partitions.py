"""What each partition holds, in the form that does not depend on the count of shards."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

from confluent_kafka import murmur2

from e2e.events import Event
from stack.topics import Record, TopicReader

PARTITIONS = 4

# A key, and an event's op and rows as JSON, or else a tombstone.
Entry = tuple[bytes | None, str | None]


def held(topic: TopicReader) -> list[list[Entry]]:
    """It also requires that a step and an ordinal name one event, and rise within each partition."""
    partitions = topic.to_the_end()
    places = [[_place(record.value) for record in records if record.value] for records in partitions]
    assert all(own == sorted(own) for own in places), "a partition is out of order"
    repeated = [place for place, count in Counter(p for own in places for p in own).items() if count > 1]
    assert not repeated, f"several events have the step and ordinal {repeated[0]}"
    return [[_entry(record) for record in records] for records in partitions]


def expected(events: Iterable[Event], count: int = PARTITIONS) -> list[list[Entry]]:
    """For a table whose key is `id`."""
    partitions: list[list[Entry]] = [[] for _ in range(count)]
    for event in events:
        key = b'{"id":%d}' % (event.after or event.before or {})["id"]
        entries = partitions[murmur2(key, count)]
        entries.append((key, json.dumps([event.op, event.before, event.after])))
        if event.op == "d":
            entries.append((key, None))
    return partitions


def ids_in(partitions: Sequence[int], ids: Iterable[int]) -> list[int]:
    return [n for n in ids if murmur2(b'{"id":%d}' % n, PARTITIONS) in partitions]


def _place(value: bytes) -> tuple[int, int]:
    source = json.loads(value)["source"]
    return source["step"], source["ordinal"]


def _entry(record: Record) -> Entry:
    if record.value is None:
        return record.key, None
    envelope = json.loads(record.value)
    return record.key, json.dumps([envelope["op"], envelope["before"], envelope["after"]])
