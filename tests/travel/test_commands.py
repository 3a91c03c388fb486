"""`history`, `audit`, `diff --summary` and `changes --follow`."""

import csv
import io
import json
import signal
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.types import StringType

from e2e import model
from e2e.events import assert_same_events, from_envelopes
from e2e.lake import ORDERS_WITHOUT_KEY, Lake, RecordedTable, local_path, orders
from e2e.program import Argument, Worker, json_lines, only_error, run
from lakes.expiry import expire


def audit(table: RecordedTable, *args: Argument) -> list[tuple[str, str]]:
    return [(e["op"], e["source"]["commit"]) for e in json_lines("audit", *table.in_catalog, *args)]


def test_history_lists_commits_newest_first(table: RecordedTable) -> None:
    assert json_lines("history", *table.in_catalog) == []
    table.append(orders(range(3)))
    table.iceberg.update_schema().add_column("note", StringType()).commit()
    table.append(orders(range(3, 8)))
    table.delete("id < 3")
    first, second, third = (state.commit for state in table.states[1:])
    lines = json_lines("history", *table.in_catalog)
    assert [
        (
            line["commit"],
            line["parent"],
            line["operation"],
            line["added_rows"] or 0,
            line["deleted_rows"] or 0,
        )
        for line in lines
    ] == [(third, second, "delete", 0, 3), (second, first, "append", 5, 0), (first, None, "append", 3, 0)]
    times = [datetime.fromisoformat(line["time"].replace("Z", "+00:00")) for line in lines]
    expected = [snapshot.timestamp_ms for snapshot in reversed(table.iceberg.snapshots())]
    assert [round(time.timestamp() * 1000) for time in times] == expected
    assert [len(line["schema_changes"]) for line in lines] == [0, 1, 0]
    assert "note" in lines[1]["schema_changes"][0]


def test_history_marks_what_was_staged_or_has_expired(table: RecordedTable) -> None:
    for n in range(3):
        table.append(orders([n]))
    rows = table.iceberg.scan().to_arrow()
    table.iceberg.append(rows, branch=None)
    expire(table.iceberg, table.states[1].commit)
    lines = json_lines("history", *table.in_catalog)
    assert [line["status"] for line in lines] == ["staged", "current", "current"]
    assert [line["parent_expired"] for line in lines] == [False, False, True]


def test_audit_is_the_changes_of_one_key(table: RecordedTable) -> None:
    table.write_mixed_history()
    every = model.changes(table.states)
    for key, ops in {2: "cu", 13: "cd", 21: "c", 99: ""}.items():
        events = json_lines("audit", *table.in_catalog, "--id", str(key))
        expected = [(e.commit, e.before, e.after) for e in every if (e.after or e.before)["id"] == key]
        assert [(e["source"]["commit"], e["before"], e["after"]) for e in events] == expected
        assert "".join(event["op"] for event in events) == ops
    _, first, _, updated, *_ = (state.commit for state in table.states)
    assert audit(table, "--id", "2", "--from", first) == [("u", updated)]
    assert audit(table, "--id", "2", "--to", first) == [("c", first)]


def test_audit_reads_only_files_that_can_hold_the_key(table: RecordedTable) -> None:
    table.append(orders(range(10)))
    [other] = table.head.rows_by_file
    table.append(orders(range(10, 20)))
    local_path(other).unlink()
    assert audit(table, "--id", "15") == [("c", table.head.commit)]
    assert local_path(other).name in only_error(run("audit", *table.in_catalog, "--id", "5", status=3))


def test_audit_marks_a_gap(table: RecordedTable) -> None:
    table.append(orders([1]))
    table.append(orders([2]))
    expire(table.iceberg, table.states[1].commit)
    [event] = json_lines("audit", *table.in_catalog, "--id", "1")
    assert (event["op"], event["source"]["reason"]) == ("c", "gap")
    assert "gap" in run("audit", *table.in_catalog, "--id", "1", "--output", "table").stdout


def test_audit_shows_what_was_rolled_back(table: RecordedTable) -> None:
    table.append(orders([1]))
    table.upsert(orders([1], "bad"))
    table.iceberg.manage_snapshots().rollback_to_snapshot(int(table.states[1].commit)).commit()
    table.upsert(orders([1], "shipped"))
    printed = run("audit", *table.in_catalog, "--id", "1", "--output", "csv").stdout
    assert [
        (row["reason"], row["status"], bool(row["time"])) for row in csv.DictReader(io.StringIO(printed))
    ] == [
        ("commit", "placed", True),
        ("commit", "bad", True),
        ("rollback", "placed", False),
        ("commit", "shipped", True),
    ]


def test_audit_takes_one_value_for_each_key_column(lake: Lake) -> None:
    table = lake.create(ORDERS_WITHOUT_KEY)
    table.append(orders([1]))
    table.append(orders([1], "it's new"))
    key = ["--key", "status,id"]
    assert audit(table, *key, "--id", "it's new", "--id", "1") == [("c", table.head.commit)]
    assert "--key" in only_error(run("audit", *table.in_catalog, "--id", "1", status=2))
    assert "--id" in only_error(run("audit", *table.in_catalog, *key, "--id", "1", status=2))
    assert "id" in only_error(run("audit", *table.in_catalog, "--key", "id", "--id", "one", status=2))


def test_a_summary_counts_the_net_change(table: RecordedTable) -> None:
    table.write_mixed_history()
    start, head = table.states[1].commit, table.head.commit

    def summary(*args: Argument) -> list[dict[str, int]]:
        return json_lines("diff", *table.in_catalog, "--summary", *args)

    assert summary("--from", start) == [{"added": 12, "modified": 1, "deleted": 1}]
    assert summary("--from", head, "--to", start) == [{"added": 1, "modified": 1, "deleted": 12}]
    assert summary("--from", start, "--where", "id < 3") == [{"added": 0, "modified": 1, "deleted": 0}]
    assert summary("--from", head) == [{"added": 0, "modified": 0, "deleted": 0}]


def test_deleted_rows_are_recovered_as_the_manual_says(table: RecordedTable) -> None:
    table.append(orders(range(5)))
    table.delete("id > 2")
    table.append(orders([5]))
    [mistake] = (line for line in json_lines("history", *table.in_catalog) if line["deleted_rows"])
    events = json_lines("diff", *table.in_catalog, "--from", mistake["parent"], "--to", mistake["commit"])
    lost = pa.Table.from_pylist([event["before"] for event in events if event["op"] == "d"])
    table.iceberg.append(lost.cast(table.iceberg.schema().as_arrow()))
    assert table.iceberg.scan().to_arrow().sort_by("id").to_pylist() == orders(range(6))


@pytest.fixture
def follower(table: RecordedTable, tmp_path: Path) -> Iterator[Worker]:
    """It starts from the first of two commits."""
    table.append(orders([1]))
    table.append(orders([2]))
    flags = ["--from", table.states[1].commit, "--follow", "--poll", "50ms", "--log-level", "off"]
    worker = Worker(["changes", *table.in_catalog, *flags], tmp_path / "events")
    yield worker
    worker.stop(signal.SIGKILL)


def test_follow_prints_each_commit_as_it_comes(table: RecordedTable, follower: Worker) -> None:
    def wait_for_events(count: int) -> None:
        follower.wait_for(f"{count} events", lambda: follower.log.count("\n") >= count)

    wait_for_events(1)
    table.upsert(orders([1], "shipped"))
    wait_for_events(2)
    table.delete("id = 2")
    wait_for_events(3)
    table.iceberg.manage_snapshots().rollback_to_snapshot(int(table.states[3].commit)).commit()
    wait_for_events(4)
    *events, undone = from_envelopes([json.loads(line) for line in follower.log.splitlines()])
    assert_same_events(events, model.changes(table.states[1:]))
    assert (undone.reason, undone.op, undone.after["id"]) == ("rollback", "c", 2)
