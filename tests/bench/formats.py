"""The load in the formats other than `json`, and how their events are checked."""

import io
import json
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from functools import cache, partial
from typing import Any

import fastavro
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from bench import expected, laketail, orders
from bench.arena import PARTITIONS, TIMEOUT_SECONDS, Arena
from bench.expected import WrongEventsError
from bench.usage import Figures
from bench.workloads import Workload
from stack import registry
from stack.registry import Registry

# Python would take minutes to decode every Avro value, so it counts them all and compares these.
_SAMPLE = "id % 64 = 7"


def load(arena: Arena, workload: Workload) -> Figures:
    if workload.format == "flat-json":
        return laketail.run_once(arena, workload, check=partial(_check_flat, arena, workload))
    with registry.start() as schemas:
        check = partial(_check_avro, arena, workload, schemas)
        return laketail.run_once(arena, workload, options=["--schema-registry", schemas.url], check=check)


def _check_flat(arena: Arena, workload: Workload, topic: str) -> None:
    columns = {"key": "STRUCT(id BIGINT)", "__op": "VARCHAR", **orders.COLUMNS}
    row = expected.row_type(orders.COLUMNS)
    images = f"NULL::{row} AS before, struct_pack({', '.join(orders.COLUMNS)}) AS after"
    with arena.dumped(topic) as lines:
        source = f"read_json('{lines}', format = 'newline_delimited', columns = {columns})"
        workload.events.require_in(expected.connect(), f"SELECT key, __op AS op, {images} FROM {source}")


def _check_avro(arena: Arena, workload: Workload, schemas: Registry, topic: str) -> None:
    @cache
    def schema(header: bytes) -> Any:
        return fastavro.parse_schema(json.loads(schemas.schema(int.from_bytes(header, "big"))))

    def decode(data: bytes) -> Any:
        return fastavro.schemaless_reader(io.BytesIO(data[5:]), schema(data[:5]), None)

    count, lines = 0, arena.scratch / "sample.json"
    with lines.open("w") as sample:
        for key, value in _records(arena.brokers, topic):
            count += 1
            # After the header and the union's branch, the id's low six bits, doubled by zigzag encoding.
            if key[6] & 0x7F == 7 * 2:
                print(json.dumps({"key": decode(key), **decode(value)}, default=_as_text), file=sample)
    if count != workload.table.rows:
        raise WrongEventsError(f"got {count:,} events in place of the {workload.table.rows:,} expected")
    expected.loaded(workload.table).where(_SAMPLE).added("r").require_in_file(lines)


def _as_text(value: object) -> str:
    return str(value.replace(tzinfo=None) if isinstance(value, datetime) else value)


def _records(brokers: str, topic: str) -> Iterator[tuple[bytes, bytes]]:
    settings = {"group.id": "bench", "enable.auto.commit": False, "isolation.level": "read_committed"}
    prompt = {"enable.partition.eof": True, "fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 10}
    with closing(Consumer({"bootstrap.servers": brokers, **settings, **prompt})) as consumer:
        consumer.assign([TopicPartition(topic, number, 0) for number in range(PARTITIONS)])
        ended: set[int | None] = set()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while len(ended) < PARTITIONS:
            if time.monotonic() > deadline:
                raise WrongEventsError(f"the end of {topic} never came")
            for message in consumer.consume(10_000, timeout=0.1):
                if (error := message.error()) is None:
                    yield message.key() or b"", message.value() or b""
                elif error.code() == KafkaError._PARTITION_EOF:
                    ended.add(message.partition())
                else:
                    raise KafkaException(error)
