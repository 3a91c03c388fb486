"""Compares every partition with the model, record by record, as a `read_committed` consumer gets it."""

import json
from collections import Counter, defaultdict, deque
from queue import SimpleQueue
from typing import Any

from confluent_kafka import Consumer, TopicPartition, murmur2

from e2e import model
from e2e.events import Event
from e2e.lake import RecordedTable

PARTITIONS = 4

_Partition = tuple[str, int]
# A key, and an event or else a tombstone.
_Record = tuple[bytes, Event | None]


class WrongEvent(AssertionError):
    pass


class Judge:
    """Every commit of the soak changes rows, so a table's nth commit is its step n, unless it has shards."""

    def __init__(self, brokers: str, checkpoints: str, has_shards: bool) -> None:
        self._has_shards = has_shards
        self._places: set[tuple[str, int, int]] = set()
        self._latest: dict[str, dict[str, Any]] = {}
        self._consumer = Consumer(
            {
                "bootstrap.servers": brokers,
                "group.id": "judge",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "auto.offset.reset": "error",
                "fetch.wait.max.ms": 200,
                "fetch.min.bytes": 100_000,
                "reconnect.backoff.max.ms": 1000,
                "log_level": 0,
            }
        )
        self._checkpoints = checkpoints
        self._commits: SimpleQueue[tuple[str, int, list[model.State]]] = SimpleQueue()
        self._expected: dict[_Partition, deque[_Record]] = defaultdict(deque)
        self._arrived: dict[_Partition, deque[_Record]] = defaultdict(deque)
        self._last_place: dict[_Partition, tuple[int, int]] = {}
        self._split_steps: set[tuple[bytes, int]] = set()
        self.records: Counter[str] = Counter()
        self.transactions = 0

    def close(self) -> None:
        self._consumer.close()

    def watch(self, partitions: dict[str, int]) -> None:
        # By number, since a broker that has yet to hear of a topic cannot say where it begins.
        places = [TopicPartition(name, n, 0) for name, count in partitions.items() for n in range(count)]
        self._consumer.assign(places)

    def expect(self, table: RecordedTable) -> None:
        """Takes note of the table's newest commit, from any thread."""
        self._commits.put((table.name, len(table.states) - 1, table.states[-2:]))

    @property
    def split_steps(self) -> int:
        """How many steps took more than one transaction."""
        return len(self._split_steps)

    @property
    def missing(self) -> int:
        return sum(map(len, self._expected.values())) + self._commits.qsize()

    @property
    def surplus(self) -> int:
        return sum(map(len, self._arrived.values()))

    def commits_of_shards(self, table: str) -> list[str | None]:
        """Where each has come to rest. One that is within a step or a handover has no commit."""
        first = self._latest.get(table, {}).get("shard", {"count": 1})

        def commit(index: int) -> str | None:
            own = self._latest.get(f"{table}#{index}" if index else table, {})
            shard = own.get("shard", {})
            is_current = shard.get("generation") == first.get("generation") and "handover" not in first
            return (
                own["position"]["commit"]
                if own.get("position") and is_current and not own["unfinished"]
                else None
            )

        return [commit(index) for index in range(first["count"])]

    def check(self, seconds: float) -> None:
        """Reads for up to so long, and raises at the first wrong record."""
        for message in self._consumer.consume(20_000, seconds):
            if error := message.error():
                raise WrongEvent(f"{message.topic()} cannot be read: {error}")
            topic, key, value = message.topic() or "", message.key() or b"", message.value()
            if topic == self._checkpoints:
                self._note_checkpoint(key, json.loads(value or b""))
            else:
                self._note_record((topic, message.partition() or 0), key, value)
        while not self._commits.empty():
            self._model(*self._commits.get())
        for partition, arrived in self._arrived.items():
            expected = self._expected[partition]
            while arrived and expected:
                got, wanted = arrived.popleft(), expected.popleft()
                if got != wanted:
                    raise WrongEvent(f"{partition} has {got} in place of {wanted}")
                self.records[got[1].op if got[1] else "tombstone"] += 1

    def _note_checkpoint(self, table: bytes, checkpoint: dict[str, Any]) -> None:
        self.transactions += 1
        self._latest[table.decode()] = checkpoint
        if checkpoint["unfinished"] and checkpoint["unfinished"]["sent"]:
            self._split_steps.add((table, checkpoint["step"]))

    def _note_record(self, partition: _Partition, key: bytes, value: bytes | None) -> None:
        event = None
        if value is not None:
            envelope = json.loads(value)
            source = (envelope["source"][field] for field in ("step", "ordinal", "commit", "reason"))
            event = Event._make([*source, envelope["op"], envelope["before"], envelope["after"]])
            place, last = (event.step, event.ordinal), self._last_place.get(partition, (0, 0))
            if place <= last:
                raise WrongEvent(f"{partition} has step and ordinal {place} after {last}")
            self._last_place[partition] = place
            if (partition[0], *place) in self._places:
                raise WrongEvent(f"{partition[0]} has two events with the step and ordinal {place}")
            self._places.add((partition[0], *place))
        self._arrived[partition].append((key, event and self._comparable(event)))

    def _comparable(self, event: Event) -> Event:
        """Shards number their events each for itself."""
        return event._replace(step=0, ordinal=0) if self._has_shards else event

    def _model(self, topic: str, step: int, states: list[model.State]) -> None:
        for event in model.load_then_changes(states[1:]) if step == 1 else model.changes(states):
            key = b'{"id":%d}' % (event.after or event.before or {})["id"]
            expected = self._expected[topic, murmur2(key, PARTITIONS)]
            expected.append((key, self._comparable(event._replace(step=step))))
            if event.op == "d":
                expected.append((key, None))
