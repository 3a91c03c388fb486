"""`--headers`, as the CloudEvents SDK for Python reads them."""

import json
import math
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary
from cloudevents.core.formats.json import JSONFormat
from pyiceberg import types
from pyiceberg.schema import Schema

from consumers import every_type
from consumers.decoding import FORMATS
from consumers.feed import Feed
from delta.table import RecordedDelta, namespace
from e2e import model, program
from e2e.events import assert_same_events
from e2e.fixtures import OpenPipeline
from e2e.lake import Lake, RecordedTable, orders
from e2e.pipeline import Pipeline, kafka_options
from e2e.program import only_error
from stack.admin import Admin
from stack.topics import Record

TYPES = {"r": "read", "c": "created", "u": "updated", "d": "deleted"}


def cloud_event(record: Record) -> Any:
    # The SDK wants a key to be text, which Avro's is not.
    return from_binary(KafkaMessage(dict(record.headers), None, record.value), JSONFormat())


def cloud_events(pipeline: Pipeline) -> list[Any]:
    return [cloud_event(r) for partition in pipeline.output.to_the_end() for r in partition if r.value]


@pytest.mark.parametrize("format", FORMATS)
def test_every_event_is_a_cloud_event(table: RecordedTable, feed: Feed) -> None:
    feed.options = ["--headers"]
    table.append(orders(range(4)))
    feed.once("--partitions", "3")
    table.upsert([*orders([1], "shipped"), orders([2], "held")[0] | {"customer": None}, *orders([4])])
    table.delete("id = 0")
    feed.once()
    table.upsert([orders([3])[0] | {"total": None}, *orders([5])])
    table.delete("id = 1")
    feed.repair()
    table.delete("id = 2")
    feed.reload()

    commit_ms = {str(snapshot.snapshot_id): snapshot.timestamp_ms for snapshot in table.iceberg.snapshots()}
    seen, ids = Counter(), set()
    for record in feed.records():
        if record.value is None:
            assert record.headers == ()
            continue
        event, value = cloud_event(record), feed.decode(record.value)
        # The SDK makes up a version, an id and a time where they are missing.
        assert {"ce_specversion", "ce_id", "ce_time"} <= dict(record.headers).keys()
        assert len(dict(record.headers)) == len(record.headers)
        assert event.get_specversion() == "1.0"
        assert event.get_source() == f"/laketail/{feed.pipeline.name}/{table.name}"
        if feed.format == "avro":
            assert event.get_datacontenttype() == "application/avro"
        else:
            assert event.get_datacontenttype() == "application/json"
            assert event.get_data() == json.loads(record.value)

        if feed.format == "flat-json":
            op, step, commit = value["__op"], value["__step"], value["__commit"]
        else:
            op, step, commit = value["op"], value["source"]["step"], value["source"]["commit"]
            assert event.get_id() == f"{step}.{value['source']['ordinal']}"
        assert event.get_id().startswith(f"{step}.")
        assert event.get_type() == f"laketail.row.{TYPES[op]}"
        assert event.get_time() == datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=commit_ms[commit])
        ids.add(event.get_id())
        seen[op, feed.decode(record.key)["id"], event.get_extension("changed")] += 1

    loaded = [("r", key, None) for key in range(4)]
    followed = [("u", 1, "status"), ("u", 2, "customer,status"), ("c", 4, None), ("d", 0, None)]
    repaired = [("u", 3, "total"), ("c", 5, None), ("d", 1, None)]
    reloaded = [("d", 2, None), *(("r", key, None) for key in (3, 4, 5))]
    assert seen == Counter(loaded + followed + repaired + reloaded)
    assert len(ids) == seen.total()
    feed.verify()


@pytest.mark.parametrize("command", ["run", "repair"])
def test_a_change_to_any_type_names_its_column_alone(
    lake: Lake, open_pipeline: OpenPipeline, command: str
) -> None:
    table = lake.create(every_type.SCHEMA)
    pipeline = open_pipeline(table.in_catalog, table.name)

    def arrow(rows: list[dict[str, Any]]) -> pa.Table:
        return pa.Table.from_pylist(rows, schema=table.iceberg.schema().as_arrow())

    old, new = every_type.ROWS[1] | {"ratio": math.nan}, every_type.ROWS[2]
    columns = [name for name in old if name != "id"]
    table.iceberg.append(arrow([old | {"id": key} for key in range(2 * len(columns))]))
    pipeline.once()
    # Neither NaN nor the order of a map's entries is a change.
    same = old | {"labels": dict(reversed(old["labels"].items()))}
    changes = [{name: value} for name in columns for value in (new[name], None)]
    table.iceberg.overwrite(arrow([same | change | {"id": key} for key, change in enumerate(changes)]))
    how = ["--once", "--settle", "1ms"] if command == "run" else []
    program.run(command, *pipeline.arguments, "--headers", *how)

    records = [r for partition in pipeline.output.to_the_end() for r in partition if r.headers]
    changed = {json.loads(r.key)["id"]: cloud_event(r).get_extension("changed") for r in records}
    assert changed == {key: name for key, change in enumerate(changes) for name in change}


def test_odd_names_can_be_told_apart(lake: Lake, open_pipeline: OpenPipeline) -> None:
    names = ["a,b", "50%2C", "line\nbreak", "größe in €"]
    fields = [
        types.NestedField(number, name, types.LongType()) for number, name in enumerate(["id", *names], 1)
    ]
    table = lake.create(Schema(*fields), name="odd näme")
    topic = f"{lake.namespace}.odd_n_me"
    pipeline = open_pipeline(table.in_catalog, topic)
    for value, write in enumerate([table.append, table.overwrite]):
        write([{"id": 7} | dict.fromkeys(names, value)])
        pipeline.once("--headers", "--key", "id", "--settle", "1ms", "--ignore-changes", "50%2C")

    _, update = cloud_events(pipeline)
    assert update.get_source() == f"/laketail/{pipeline.name}/{lake.namespace}.odd%20n%C3%A4me"
    assert update.get_extension("changed") == "a%2Cb,50%252C,line%0Abreak,größe in €"
    assert [unquote(name) for name in update.get_extension("changed").split(",")] == names


def test_many_events_with_no_key_pass_through_a_small_queue(
    open_pipeline: OpenPipeline, tmp_path: Path
) -> None:
    table = RecordedDelta(str(tmp_path / namespace() / "orders"))
    table.append(orders(range(3_000)))
    pipeline = open_pipeline([table.location], table.name)
    pipeline.once("--headers", "--partitions", "3", *kafka_options({"queue.buffering.max.messages": 400}))

    assert_same_events(pipeline.events(), model.load_then_changes([table.head], key=()))
    events = cloud_events(pipeline)
    assert [event.get_id() for event in events] == [f"1.{e.get_data()['source']['ordinal']}" for e in events]


def test_they_count_towards_the_topics_limit(
    admin: Admin, table: RecordedTable, pipeline: Pipeline, open_pipeline: OpenPipeline
) -> None:
    limit, letters = 2_000, f"{table.name}.dead"
    admin.create(table.name, settings={"max.message.bytes": str(limit)})
    # The sizes lie closer together than the headers are long, on both sides of the limit.
    table.append([row for key in range(40) for row in orders([key], "x" * (1_000 + 20 * key))])
    flags = ["--headers", *kafka_options({"compression.type": "none"})]
    assert "max.message.bytes" in only_error(pipeline.once(*flags, status=3))
    pipeline.once(*flags, "--dead-letter-topic", letters)

    [sent] = pipeline.output.to_the_end()
    [recorded] = open_pipeline(table.in_catalog, letters).output.to_the_end()
    assert [json.loads(r.key)["id"] for r in sent] == list(range(len(sent)))
    assert [json.loads(r.value)["key"]["id"] for r in recorded] == list(range(len(sent), 40))
    assert {record.headers for record in recorded} == {()}
    largest = len(sent[-1].key + sent[-1].value) + sum(
        len(name) + len(value) for name, value in sent[-1].headers
    )
    assert limit - 200 < largest < limit
    assert json.loads(recorded[0].value)["bytes"] > largest
