"""Kills, pauses, lost answers and a restarted database, at chosen moments and at random."""

import json
import signal
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from urllib.parse import urlsplit

import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField, StringType

from e2e.lake import ORDERS, Lake, let_readers_pause, orders
from e2e.program import Worker
from lakes.hanging import HangingBucket, hanging_bucket
from mirror.databases import Database, InSqlite
from mirror.mirror import Mirror, MirrorOf
from soak.mirrors import MirrorSoak
from stack.http_proxy import Forward, HttpProxy, Request, Response
from stack.ports import HOST
from stack.relay import Relay

ROWS = 300_000
SMALL_CHUNKS = ("--memory", "64MiB")


def sent(mirror: Mirror) -> int:
    return ((mirror.checkpoint() or {}).get("unfinished") or {}).get("sent", 0)


@pytest.fixture
def bucket(tmp_path: Path) -> Iterator[HangingBucket]:
    with hanging_bucket(tmp_path / "bucket") as bucket:
        let_readers_pause(bucket.catalog)
        yield bucket


@pytest.fixture
def held(bucket: HangingBucket, mirror_of: MirrorOf) -> Mirror:
    """A step of `ROWS` has several files, and cannot end until the bucket releases the fourth."""
    table = bucket.create("s3://lake/orders")
    table.iceberg.transaction().set_properties({"write.target-file-size-bytes": 2 << 20}).commit_transaction()
    bucket.hangs = lambda key: "/00000-3-" in key
    return mirror_of(table, *bucket.flags)


def kill_within_a_step(mirror: Mirror, bucket: HangingBucket) -> int:
    """Gives how many changes it was seen to have staged."""
    worker = mirror.start(["run", *mirror.arguments, "--once", *SMALL_CHUNKS])
    staged = worker.wait_for("a part of the step", lambda: sent(mirror))
    assert worker.stop(signal.SIGKILL) == -signal.SIGKILL
    bucket.released.set()
    return staged


def pause_between_transactions(worker: Worker, database: InSqlite) -> None:
    """A busy writer is hardly ever there, but one that waits for a file is there for good."""

    def is_between() -> bool:
        worker.pause()
        if database.is_free():
            return True
        worker.send(signal.SIGCONT)
        return False

    worker.wait_for("the end of its transaction", is_between)


def count(mirror: Mirror) -> int:
    final = " FINAL" if mirror.database.kind == "clickhouse" else ""
    return mirror.database.query(f"SELECT count(*) AS n FROM {mirror.copy}{final}")[0]["n"]


def test_a_killed_load_resumes_and_is_seen_only_whole(held: Mirror, bucket: HangingBucket) -> None:
    held.table.append_many(ROWS)
    staged = kill_within_a_step(held, bucket)
    assert held.database.rows_if_there(held.table.name) is None
    assert 0 < staged <= sent(held) < ROWS
    held.once()
    assert held.checkpoint()["step"] == 1
    assert held.verify()["rows"] == count(held) == ROWS
    assert held.database.tables(bucket.namespace) == ["orders"]


def test_a_large_step_is_seen_whole_and_its_stage_goes_if_it_is_dropped(
    held: Mirror, bucket: HangingBucket
) -> None:
    held.table.append(orders([-1]))
    held.once()
    held.table.append_many(ROWS)
    kill_within_a_step(held, bucket)
    assert count(held) == held.verify()["rows"] == 1
    held.run("reload")
    assert count(held) == ROWS + 1
    assert held.database.tables(bucket.namespace) == ["orders"]


def test_a_standby_takes_over_from_a_paused_writer_which_then_does_no_harm(
    held: Mirror, bucket: HangingBucket, database: Database, kind: str
) -> None:
    with ExitStack() as cleanup:
        if kind == "postgresql":
            port = urlsplit(database.url).port
            relay = cleanup.enter_context(Relay(port))
            held.url = database.url.replace(f":{port}", f":{relay.port}")
        held.table.append(orders([-1]))
        old = held.follow(*SMALL_CHUNKS)
        held.url = ""
        held.wait_until_equal(old)
        standby = held.follow()
        held.table.append_many(ROWS)
        old.wait_for("a part of the step", lambda: bucket.waiting and sent(held))

        # In PostgreSQL it is paused while it holds its locks. In SQLite nobody could go on then.
        if kind == "postgresql":
            relay.hold(b"COMMIT")
            bucket.released.set()
            old.wait_for("a commit", lambda: relay.is_holding)
            old.pause()
            assert database.query("SELECT 1 FROM pg_stat_activity WHERE backend_xid IS NOT NULL")
        elif kind == "sqlite":
            pause_between_transactions(old, database)
        else:
            old.pause()
        assert 0 < sent(held) < ROWS
        bucket.released.set()

        held.table.iceberg.delete("id >= 10")
        standby.wait_for("the takeover", lambda: held.checkpoint()["step"] == 3)
        assert str(standby.pid) in json.loads(held.run("status").stdout)["owner"]
        if kind == "postgresql":
            relay.release()
        old.send(signal.SIGCONT)
        assert standby.stop(signal.SIGTERM) == 0
        held.table.upsert(orders([1], "paid"))
        held.wait_until_equal(old)
    held.verify()


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("postgresql", b"COMMIT"),
        ("clickhouse", b"RowBinary"),
        ("clickhouse", b"RENAME COLUMN"),
        ("clickhouse", b"_deleted) SELECT"),
        ("clickhouse", b"DROP TABLE"),
    ],
)
def test_a_request_whose_answer_is_lost_counts_once(mirror: Mirror, words: bytes) -> None:
    port = urlsplit(mirror.database.url).port
    with Relay(port) as relay:
        mirror.url = mirror.database.url.replace(f":{port}", f":{relay.port}")
        mirror.table.append(orders(range(3)))
        mirror.once()
        mirror.table.iceberg.update_schema().rename_column("status", "state").commit()
        mirror.table.append([{"id": 7, "state": "new"}])
        relay.lose_answer_to(words)
        assert "retrying" in mirror.once()
        assert not relay.is_armed
    mirror.assert_equal()


@pytest.mark.parametrize("kind", ["clickhouse"])
@pytest.mark.parametrize("words", [b"_deleted) SELECT", b"FORMAT JSONCompactStrings"])
def test_an_error_inside_a_200_reply_is_an_error(mirror: Mirror, words: bytes) -> None:
    mirror.table.append(orders([1]))
    mirror.once()
    mirror.table.append(orders([2]))
    port = urlsplit(mirror.database.url).port

    error = Response(200, b"Code: 395. DB::Exception: It broke late. (SOME_ERROR)\n")
    with HttpProxy(f"http://{HOST}:{port}") as proxy:
        proxy.rule = lambda request, forward: error if words in request.body else forward(request)
        mirror.url = mirror.database.url.replace(f":{port}", f":{urlsplit(proxy.url).port}")
        assert "It broke late" in mirror.stops()
    mirror.url = ""
    mirror.once()
    mirror.assert_equal()


@pytest.mark.parametrize("kind", ["clickhouse"])
def test_a_change_of_columns_that_was_cut_short_is_repeated_or_stops_the_table(mirror: Mirror) -> None:
    table, port = mirror.table, urlsplit(mirror.database.url).port

    def fail_after_renaming(request: Request, forward: Forward) -> Response:
        answer = forward(request)
        return (
            Response(400, b"Code: 395. DB::Exception: Cut.") if b"RENAME COLUMN" in request.body else answer
        )

    def cut_short(old: str, new: str) -> None:
        table.iceberg.update_schema().rename_column(old, new).commit()
        with HttpProxy(f"http://{HOST}:{port}") as proxy:
            proxy.rule = fail_after_renaming
            mirror.url = mirror.database.url.replace(f":{port}", f":{urlsplit(proxy.url).port}")
            mirror.stops()
        mirror.url = ""

    table.append(orders([1]))
    mirror.once()
    table.append(orders([2]))
    cut_short("status", "state")
    mirror.once()
    mirror.assert_equal()

    cut_short("customer", "buyer")
    table.iceberg.update_schema().delete_column("buyer").commit()
    table.iceberg.update_schema().add_column("buyer", StringType()).commit()
    assert "changed again" in mirror.stops()
    mirror.run("reload")
    mirror.assert_equal()


@pytest.mark.parametrize("kind", ["clickhouse"])
@pytest.mark.parametrize("words", [b"DROP COLUMN", b"_deleted) SELECT", b"EXCHANGE TABLES"])
def test_a_request_of_an_old_writer_that_comes_late_does_no_harm(
    lake: Lake, mirror: Mirror, words: bytes
) -> None:
    port = urlsplit(mirror.database.url).port
    mirror.table.append(orders([1, 2]))
    mirror.once()
    lake.catalog.drop_table(mirror.table.name)
    mirror.table = lake.create(Schema(*ORDERS.fields[:3], NestedField(4, "total", StringType())))
    mirror.table.append([{"id": 1, "total": "much"}, {"id": 2, "total": "more"}])
    mirror.options = ["--on-lost-history", "repair"]
    is_held, is_released = Event(), Event()

    def hold(request: Request, forward: Forward) -> Response:
        if words in request.body:
            is_held.set()
            is_released.wait(90)
        return forward(request)

    with HttpProxy(f"http://{HOST}:{port}") as proxy:
        proxy.rule = hold
        mirror.url = mirror.database.url.replace(f":{port}", f":{urlsplit(proxy.url).port}")
        old = mirror.start(["run", *mirror.arguments, "--once"])
        mirror.url = ""
        assert is_held.wait(90)
        mirror.table.delete("id = 2")
        mirror.once()
        is_released.set()
        assert old.status() == 1
    assert "another writer" in old.log
    mirror.assert_equal()


def test_a_short_soak(kind: str, tmp_path: Path) -> None:
    with ExitStack() as cleanup:
        soak = MirrorSoak(kind, seed=4, table_count=4, folder=tmp_path, cleanup=cleanup)
        soak.run(faults=10)
    assert kind == "sqlite" or soak.nemesis.fired["database crash"]
