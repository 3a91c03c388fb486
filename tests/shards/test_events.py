"""Shards send what one sender would, whatever their count and however it changes."""

import json
import signal
from collections import Counter
from pathlib import Path

import pytest
from pyiceberg.types import StringType

from e2e import model, program
from e2e.config_file import write_config
from e2e.events import multiset
from e2e.fixtures import OpenPipeline, Watch
from e2e.lake import ORDERS_WITHOUT_KEY, Lake, RecordedTable, orders, with_rows
from e2e.pipeline import Pipeline
from shards.conftest import Ask, in_shards
from shards.partitions import PARTITIONS, expected, held
from stack import registry
from stack.admin import Admin
from stack.kafka import Kafka
from stack.topics import TopicReader


def test_the_count_goes_from_one_to_several_and_back(
    pipeline: Pipeline, table: RecordedTable, admin: Admin, ask: Ask
) -> None:
    table.append(orders(range(100)))
    pipeline.once("--partitions", str(PARTITIONS))
    for number, flags in enumerate([in_shards(4), in_shards(3), []]):
        table.upsert(orders(range(number, 100, 5), f"version {number}"))
        table.delete(f"id >= {90 - 10 * number}")
        pipeline.once(*flags)
        assert len(ask("checkpoint show")) == (int(flags[-1]) if flags else 1)
        assert ask("verify")[0]["rows"] == len(table.head.rows)
    assert held(pipeline.output) == expected(model.load_then_changes(table.states[1:]))
    assert admin.partitions(f"{pipeline.name}.checkpoints") == 4
    pipeline.checkpoint()
    assert pipeline.stored_so_far()["version"] == 1


@pytest.mark.parametrize("form", ["json", "flat-json", "connect-json", "avro"])
@pytest.mark.parametrize(
    "key", [["--key", "customer,id", "--mask", "customer=hash", "--mask-secret", "s" * 32], []]
)
def test_each_partition_gets_the_same_rows_in_every_format(
    lake: Lake, open_pipeline: OpenPipeline, admin: Admin, form: str, key: list[str]
) -> None:
    table = lake.create(ORDERS_WITHOUT_KEY)
    table.write_mixed_history()
    with registry.start() as server:
        options = [*key, "--format", form, "--start", "earliest"]
        options += ["--schema-registry", server.url] if form == "avro" else []
        keys = {}
        for count in (1, 3):
            pipeline = open_pipeline(table.in_catalog, table.name)
            name = ["--name", f"{table.name}-{count}"]
            pipeline.once(*name, *options, *in_shards(count))
            [report] = program.json_lines("verify", *pipeline.arguments, *name, *options)
            assert report["rows"] == len(table.head.rows)
            keys[count] = [[record.key for record in records] for records in pipeline.output.to_the_end()]
            admin.delete(table.name)
    assert keys[3] == keys[1]


def test_a_table_with_no_key_stays_exact_when_its_columns_change(
    lake: Lake, open_pipeline: OpenPipeline
) -> None:
    table = lake.create(ORDERS_WITHOUT_KEY)
    pipeline = open_pipeline(table.in_catalog, table.name)
    table.append(orders(range(50)))
    pipeline.once(*in_shards(3))
    table.append(orders(range(50, 60)))
    with table.iceberg.update_schema() as update:
        update.add_column("note", StringType())
    table.delete("id < 20")
    pipeline.once(*in_shards(3))
    deleted = [event.before["id"] for event in pipeline.events() if event.op == "d"]
    assert sorted(deleted) == list(range(20))
    assert program.json_lines("verify", *pipeline.arguments)[0]["rows"] == 40


def test_a_schema_record_is_written_once(pipeline: Pipeline, table: RecordedTable, kafka: Kafka) -> None:
    options = [*in_shards(4), "--schema-topic", f"{table.name}-schemas", "--on-schema-change", "resend"]
    table.append(orders(range(40)))
    pipeline.once(*options)
    with table.iceberg.update_schema() as update:
        update.rename_column("status", "state")
    pipeline.once(*options)
    records = TopicReader(kafka.bootstrap, f"{table.name}-schemas").to_the_end()[0]
    assert [len(json.loads(record.value)["changes"]) for record in records] == [0, 1]
    resent = [event.after for event in pipeline.events() if event.reason == "repair"]
    assert sorted((row["id"], row["state"], row["status"]) for row in resent) == [
        (n, "placed", None) for n in range(40)
    ]


def test_workers_share_the_shards_and_take_over_from_one_that_dies(
    pipeline: Pipeline, table: RecordedTable, admin: Admin
) -> None:
    table.append(orders(range(100)))
    options = [*in_shards(3), "--kafka", "session.timeout.ms=6000"]
    workers = [pipeline.follow(*options) for _ in range(3)]
    workers[0].wait_for("a slot for each worker", lambda: admin.slots_of_members(pipeline.name) == [1, 1, 1])
    table.upsert(orders(range(0, 100, 3), "shipped"))
    workers[0].stop(signal.SIGKILL)
    table.delete("id < 30")
    rows = multiset(table.head.rows)

    def copy() -> Counter[str]:
        records = [record for records in pipeline.output.so_far() for record in records]
        last = {record.key: record.value for record in records}
        return multiset(
            json.loads(value)["after"] for value in last.values() if value and json.loads(value)["after"]
        )

    workers[1].wait_for("the copy", lambda: copy() == rows)
    loaded = pipeline.events()[0].commit
    since = [state.commit for state in table.states].index(loaded)
    assert held(pipeline.output) == expected(model.load_then_changes(table.states[since:]))


def test_a_running_worker_takes_a_new_count_from_its_config(
    lake: Lake, table: RecordedTable, watch: Watch, kafka: Kafka, admin: Admin, tmp_path: Path
) -> None:
    table.append(orders(range(50)))
    pipeline = watch(table)
    top = {
        "name": lake.namespace,
        "catalog": lake.uri,
        "brokers": kafka.bootstrap,
        "slots": 1,
        "poll": "100ms",
    }
    entry = {"table": table.name, "partitions": PARTITIONS}
    config = write_config(tmp_path / "shards.toml", top, [entry])
    worker = pipeline.start(["run", "--config", config])
    worker.wait_for("the load", lambda: pipeline.is_at(table.head.commit))
    write_config(config, top, [entry | {"shards": 3}])
    worker.wait_for_log("its 1 shard(s) have become 3")
    table.upsert(orders(range(0, 50, 2), "shipped"))
    wanted = expected(model.load_then_changes(table.states[1:]))
    worker.wait_for("the update", lambda: sum(map(len, pipeline.output.so_far())) == sum(map(len, wanted)))
    assert held(pipeline.output) == wanted


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shards", "3", "--partitions", "2"], "--shards 3 is more than the 2 partition(s)"),
        (["--shards", "2", "--transaction-topic", "markers"], "Leave out one of the two"),
        (["--shards", "0"], "--shards"),
    ],
)
def test_what_cannot_work_is_refused_before_any_topic_is_made(
    pipeline: Pipeline, table: RecordedTable, admin: Admin, flags: list[str], message: str
) -> None:
    assert message in program.only_error(pipeline.once(*flags, status=2))
    assert not [topic for topic in admin.topics() if table.name in topic]


def test_a_topic_with_too_few_partitions_is_refused_and_the_pipeline_stays_as_it_was(
    pipeline: Pipeline, table: RecordedTable, admin: Admin
) -> None:
    table.append(orders(range(10)))
    pipeline.once("--partitions", "2")
    assert "more than the 2 partition(s)" in pipeline.once("--shards", "3", status=2).stderr
    assert "more than the 2" in program.run("check", *pipeline.arguments, "--shards", "3", status=2).stdout
    assert admin.partitions(f"{pipeline.name}.checkpoints") == 1
    pipeline.once()


def test_a_new_topic_has_a_partition_for_each_shard(
    pipeline: Pipeline, table: RecordedTable, admin: Admin
) -> None:
    table.append(orders(range(10)))
    pipeline.once("--shards", "3")
    assert held(pipeline.output) == expected(model.load_then_changes(table.states[1:]), 3)


def test_a_mirror_has_no_shards(table: RecordedTable, tmp_path: Path) -> None:
    done = program.run(
        "run", *table.in_catalog, "--into", f"sqlite:///{tmp_path}/c.db", "--shards", "2", status=2
    )
    assert "--shards is for Kafka" in program.only_error(done)


def test_a_table_that_joins_a_running_worker_gets_slots_for_its_shards(
    lake: Lake, watch: Watch, kafka: Kafka, tmp_path: Path
) -> None:
    first, second = with_rows(lake, "first", "second")
    top = {"name": lake.namespace, "catalog": lake.uri, "brokers": kafka.bootstrap, "slots": 1}
    config = write_config(tmp_path / "shards.toml", top, [{"table": first.name}])
    worker = watch(first).start(["run", "--config", config])
    worker.wait_for_log(f"{first.name}: step 1")
    write_config(config, top, [{"table": first.name}, {"table": second.name, "shards": 3}])
    output = watch(second).output
    worker.wait_for("every row", lambda: sum(map(len, output.so_far())) == len(second.head.rows))
    assert held(output) == expected(model.load_then_changes(second.states[1:]), 3)


@pytest.mark.parametrize("flags", [["--settle", "1ms"], ["--ignore-changes", "status"]])
def test_what_needs_a_key_is_refused_and_the_table_goes_on_whole(
    lake: Lake, open_pipeline: OpenPipeline, flags: list[str]
) -> None:
    table = lake.create(ORDERS_WITHOUT_KEY)
    table.append(orders(range(10)))
    pipeline = open_pipeline(table.in_catalog, table.name)
    pipeline.once(*flags, *in_shards(1))
    refusal = program.only_error(pipeline.once(*flags, *in_shards(2), status=2))
    assert f"leave out {flags[0]}, or give --shards 1" in refusal
    table.append(orders(range(10, 20)))
    pipeline.once(*flags, *in_shards(1))
    assert len(pipeline.events()) == 20
