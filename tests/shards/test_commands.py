"""The commands, the pin and the heartbeats speak for all of a table's shards."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Producer, murmur2
from pyiceberg.types import StringType

from e2e import model, program
from e2e.events import multiset, replica
from e2e.lake import Lake, RecordedTable, orders
from e2e.pipeline import Pipeline
from operating.monitor import Monitor
from shards.conftest import Ask, in_shards
from shards.partitions import PARTITIONS, expected, held, ids_in
from stack.admin import Admin
from stack.kafka import Kafka
from stack.topics import TopicReader

TWO = in_shards(2)


@pytest.fixture
def stuck(pipeline: Pipeline, table: RecordedTable, admin: Admin) -> list[str]:
    """Shard 1 has stopped at an event that is too large, and shard 0 has sent that commit."""
    admin.create(table.name, partitions=PARTITIONS, settings={"max.message.bytes": "20000"})
    table.append(orders(range(20)))
    options = [*TWO, "--pin", "--heartbeat", "1ms"]
    pipeline.once(*options)
    [large] = ids_in([1, 3], range(100, 120))[:1]
    table.append([*orders(ids_in([0, 2], range(100, 120))), *orders([large], "x" * 30_000)])
    assert f"{table.name}#1: the event at step" in pipeline.once(*options, status=3).stderr
    return options


def test_the_slowest_shard_speaks_for_the_table(
    stuck: list[str], pipeline: Pipeline, table: RecordedTable, kafka: Kafka, ask: Ask
) -> None:
    loaded, head = (state.commit for state in table.states[1:])
    assert [line["checkpoint"]["position"]["commit"] for line in ask("checkpoint show")] == [head, loaded]
    [status] = ask("status", *TWO)
    assert (status["checkpoint"], status["head"], status["lag_commits"]) == (loaded, head, 1)
    [report] = ask("verify")
    assert (report["commit"], report["rows"]) == (loaded, len(table.head.rows) - 1)
    tags = table.iceberg.refresh().metadata.refs
    assert [str(tag.snapshot_id) for name, tag in tags.items() if name != "main"] == [loaded]
    with closing(TopicReader(kafka.bootstrap, f"{pipeline.name}.heartbeats")) as beats:
        vouched = {json.loads(beat.value)["commit"] for records in beats.to_the_end() for beat in records}
    assert vouched == {loaded}

    monitor = Monitor(pipeline, *stuck)
    scrape = monitor.until("the stop", lambda scrape: scrape.state(table.name) == "stopped")
    assert scrape.get("lag_commits", table=table.name) == 1
    monitor.worker.wait_for("the notice", lambda: ask("status", *TWO)[0]["state"] == "stopped")


def test_the_count_cannot_change_while_shards_are_apart(
    stuck: list[str], pipeline: Pipeline, table: RecordedTable, admin: Admin
) -> None:
    for count in (1, 4):
        refusal = program.only_error(pipeline.once(*in_shards(count), status=3))
        assert f"its 2 shards cannot become {count}, since shard 0 is at {table.head.commit}" in refusal
    admin.configure(table.name, "max.message.bytes", "1000000")
    pipeline.once(*TWO)
    pipeline.once(*in_shards(4))
    assert held(pipeline.output) == expected(model.load_then_changes(table.states[1:]))


def test_only_the_shard_that_saw_a_commit_undoes_it(
    stuck: list[str], pipeline: Pipeline, table: RecordedTable, ask: Ask
) -> None:
    loaded = table.states[1]
    table.iceberg.refresh().manage_snapshots().rollback_to_snapshot(int(loaded.commit)).commit()
    pipeline.once(*TWO)
    undone = [event.before["id"] for event in pipeline.events() if event.reason == "rollback"]
    assert sorted(undone) == ids_in([0, 2], range(100, 120))
    assert replica(pipeline.events()) == multiset(loaded.rows)
    # Their step numbers differ by now.
    pipeline.once(*in_shards(3))
    assert ask("verify")[0]["rows"] == 20


@pytest.mark.parametrize(("command", "sent"), [("reload", 20), ("repair", 0)])
def test_reload_and_repair_mend_every_partition(
    pipeline: Pipeline, table: RecordedTable, kafka: Kafka, ask: Ask, command: str, sent: int
) -> None:
    table.append(orders(range(20)))
    pipeline.once(*TWO)
    producer = Producer({"bootstrap.servers": kafka.bootstrap})
    lost = [ids_in([partition], range(20))[0] for partition in range(PARTITIONS)]
    for key in (b'{"id":%d}' % number for number in lost):
        producer.produce(table.name, None, key, murmur2(key, PARTITIONS))
    assert producer.flush(30) == 0
    assert json.loads(program.run("verify", *pipeline.arguments, status=1).stdout)["missing"] == PARTITIONS
    ask(command, *in_shards(3))
    assert ask("verify")[0]["rows"] == 20
    mended = [event.after["id"] for event in pipeline.events() if event.reason == "repair"]
    assert sorted(mended) == (list(range(sent)) or sorted(lost))
    assert len(ask("checkpoint show")) == 3
    held(pipeline.output)


def test_set_and_reset_move_every_shard(pipeline: Pipeline, table: RecordedTable, ask: Ask) -> None:
    table.append(orders(range(20)))
    pipeline.once(*TWO)
    table.append(orders(range(20, 40)))
    ask("checkpoint set", *TWO, "--to", f"id:{table.head.commit}")
    table.append(orders(range(40, 60)))
    pipeline.once(*TWO)
    assert sorted(event.after["id"] for event in pipeline.events()) == [*range(20), *range(40, 60)]
    ask("checkpoint reset", *TWO)
    pipeline.once(*TWO)
    assert sorted(event.after["id"] for event in pipeline.events()[40:]) == list(range(60))
    held(pipeline.output)


def test_every_shard_stops_at_a_schema_change_until_it_is_accepted(
    pipeline: Pipeline, table: RecordedTable, ask: Ask
) -> None:
    options = [*TWO, "--on-schema-change", "stop"]
    table.append(orders(range(20)))
    pipeline.once(*options)
    table.append(orders(range(20, 40)))
    with table.iceberg.update_schema() as update:
        update.add_column("note", StringType())
    table.append(orders(range(40, 60)))
    pipeline.once(*options, status=3)
    assert len(pipeline.events()) == 40
    ask("checkpoint accept", *options)
    pipeline.once(*options)
    assert len(pipeline.events()) == 60


def test_a_repair_does_not_cut_short_a_shards_reload_under_new_exclusions(
    pipeline: Pipeline, table: RecordedTable, admin: Admin, ask: Ask
) -> None:
    admin.create(table.name, partitions=PARTITIONS)
    table.append([*orders(range(20)), *orders(ids_in([1], range(100, 120))[:1], "x" * 30_000)])
    pipeline.once(*TWO)
    hiding = [*TWO, "--exclude-columns", "customer"]
    program.run("reload", *pipeline.arguments, *hiding, "--kafka", "message.max.bytes=20000", status=3)
    ask("repair", *hiding)
    last = {event.after["id"]: event.after for event in pipeline.events()}
    assert len(last) == 21
    assert not [row for row in last.values() if "customer" in row]


def test_shards_that_have_not_begun_reload_a_replaced_table_too(
    pipeline: Pipeline, lake: Lake, table: RecordedTable
) -> None:
    table.append(orders(range(20)))
    pipeline.once("--partitions", str(PARTITIONS))
    lake.catalog.drop_table(table.name)
    again = lake.create()
    again.append(orders(range(10, 30), "new"))
    pipeline.once(*TWO, "--on-lost-history", "reload")
    last = {(event.after or event.before)["id"]: event.after for event in pipeline.events()}
    assert multiset(filter(None, last.values())) == multiset(again.head.rows)


def test_shards_do_not_excuse_a_wrong_count_of_slots(pipeline: Pipeline, table: RecordedTable) -> None:
    table.append(orders(range(20)))
    pipeline.once(*TWO, "--slots", "8")
    assert "set slots to 8" in program.only_error(pipeline.once(*TWO, "--slots", "4", status=3))
