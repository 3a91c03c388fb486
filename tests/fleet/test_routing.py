"""`--as`: one table under several names."""

import json
import signal
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from e2e import model, program
from e2e.events import Row, assert_same_events
from e2e.fixtures import Configure, Watch
from e2e.lake import Lake, RecordedTable, orders
from e2e.model import State
from e2e.program import only_error
from stack.admin import Admin


def narrowed(table: RecordedTable, keeps: Callable[[Row], bool]) -> list[State]:
    return [
        State(state.commit, {path: list(filter(keeps, rows)) for path, rows in state.rows_by_file.items()})
        for state in table.states
    ]


def routes(lake: Lake, table: RecordedTable) -> list[dict[str, str]]:
    return [
        {"table": table.name, "as": f"{lake.namespace}.{status}", "where": f"status = '{status}'"}
        for status in ("placed", "shipped")
    ]


def test_a_row_that_changes_route_is_deleted_in_one_and_created_in_the_other(
    admin: Admin, lake: Lake, table: RecordedTable, configure: Configure, watch: Watch
) -> None:
    table.append(orders([1, 2, 3]) + orders([4], "shipped"))
    pipeline = configure(*routes(lake, table), slots=2)
    pipeline.once()
    table.upsert(orders([2], "shipped"))
    table.delete("id = 4")
    worker = pipeline.follow()
    topics = {status: watch(table, f"{lake.namespace}.{status}") for status in ("placed", "shipped")}
    for topic in topics.values():
        topic.key = topic.output.topic.encode()
        worker.wait_for("the head", lambda topic=topic: topic.is_at(table.head.commit))
    assert worker.stop(signal.SIGTERM) == 0

    ops = {
        status: [(event.op, (event.after or event.before)["id"]) for event in topic.events()]
        for status, topic in topics.items()
    }
    assert ops == {
        "placed": [("r", 1), ("r", 2), ("r", 3), ("d", 2)],
        "shipped": [("r", 4), ("c", 2), ("d", 4)],
    }
    for status, topic in topics.items():
        states = narrowed(table, lambda row, status=status: row["status"] == status)
        assert_same_events(topic.events(), model.load_then_changes(states[1:]))
        sources = {(envelope["source"]["db"], envelope["source"]["table"]) for envelope in topic.envelopes()}
        assert sources == {(lake.namespace, status)}
    assert admin.partitions(table.name) == 0
    assert len(program.json_lines("verify", *pipeline.arguments)) == 2


def test_commands_take_a_route_by_the_name_that_it_goes_by(
    lake: Lake, table: RecordedTable, configure: Configure, watch: Watch
) -> None:
    table.append(orders([1, 2]) + orders([3], "shipped"))
    placed, shipped = (route["as"] for route in routes(lake, table))
    pipeline = configure(*routes(lake, table), slots=1)
    pipeline.once()

    def picked(name: str, arguments: object = pipeline.arguments) -> list[str]:
        return [line["table"] for line in program.json_lines("checkpoint", "show", name, *arguments)]

    assert (picked(shipped), picked(table.name)) == ([shipped], [placed, shipped])
    error = only_error(program.run("reload", table.name, *pipeline.arguments, status=2))
    assert f"followed as {placed} and as {shipped}" in error
    program.run("reload", shipped, *pipeline.arguments)
    assert [event.reason for event in watch(table, shipped).events()] == ["load", "repair"]
    assert [event.reason for event in watch(table, placed).events()] == ["load", "load"]

    with_whole = configure(*routes(lake, table), {"table": table.name}, slots=1)
    assert picked(table.name, with_whole.arguments) == [table.name]


def test_each_route_has_its_own_tag(lake: Lake, table: RecordedTable, configure: Configure) -> None:
    table.append(orders([1]))
    behind = int(table.head.commit)
    placed, shipped = routes(lake, table)
    configure(placed, shipped, pin=True, slots=1).once()
    table.iceberg.refresh()
    table.append(orders([2]))
    configure(shipped, pin=True, slots=1).once()
    tags = {name: ref.snapshot_id for name, ref in table.iceberg.refresh().refs().items() if name != "main"}
    assert tags == {
        f"laketail.{lake.namespace}.as.{placed['as']}": behind,
        f"laketail.{lake.namespace}.as.{shipped['as']}": int(table.head.commit),
    }


def test_a_copy_and_printed_events_go_by_it(table: RecordedTable, tmp_path: Path) -> None:
    table.append(orders([1, 2]))
    arguments = [*table.in_catalog, "--as", "eu.{table}"]
    into = ["--into", f"sqlite:///{tmp_path / 'copy.db'}"]
    program.run("run", *arguments, *into, "--once")
    with closing(sqlite3.connect(tmp_path / "copy.db")) as database:
        assert database.execute("SELECT id FROM eu_orders ORDER BY id").fetchall() == [(1,), (2,)]
    assert json.loads(program.run("verify", *arguments, *into).stdout)["table"] == "eu.orders"
    assert {event["source"]["db"] for event in program.json_lines("changes", *arguments)} == {"eu"}


def test_names_that_would_collide_are_refused(lake: Lake, table: RecordedTable, configure: Configure) -> None:
    twice = configure({"table": table.name}, {"table": table.name, "where": "id > 1", "topic": "other"})
    assert 'as = "NAMESPACE.TABLE"' in only_error(twice.once(status=2))
    one_name = configure({"table": f"{lake.namespace}.*", "as": "eu.orders"})
    assert "{table}" in only_error(one_name.once(status=2))
