"""A marker is planted in masked and excluded columns, and must turn up nowhere."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import ListType, LongType, NestedField, StringType, StructType

from consumers.decoding import FORMATS
from consumers.feed import Feed
from e2e.events import Row, multiset
from e2e.fixtures import OpenPipeline
from e2e.lake import Lake, RecordedTable, local_path, orders
from e2e.program import only_error, run
from lakes.rules import storage_error
from lakes.stand_ins import Bucket, reaching, serving
from lakes.warehouse import flags
from masks.hashes import SECRET, WITH_SECRET, hashed
from masks.spills import Spy
from mirror.databases import Database
from stack.admin import Admin
from stack.http_proxy import Forward, Request, Response
from stack.registry import Registry

MARKER = "s3cr3t-marker"
FILLER = "in the clear "
ROWS = 1500
# Its event is too large for the topic.
LARGE = 7
VAULT = [f"m{number}" for number in range(24)]
SHAPING = (
    *("--key", "email", "--where", f"ssn LIKE '{MARKER[:3]}%'", *WITH_SECRET),
    *("--exclude-columns", "ssn,address.zip", "--mask", "email=hash,tenant=hash,vault=hash"),
    *("--mask", "phone=null", "--mask", "cards.number=hash"),
)


def text(number: int, name: str) -> NestedField:
    return NestedField(number, name, StringType())


SCHEMA = Schema(
    NestedField(1, "id", LongType()),
    *(text(number, name) for number, name in enumerate(["email", "tenant", "ssn", "phone"], 2)),
    NestedField(6, "address", StructType(text(20, "zip"), text(21, "city"))),
    NestedField(7, "cards", ListType(22, StructType(text(23, "number"), text(24, "kind")), False)),
    NestedField(8, "vault", StructType(*(text(number, name) for number, name in enumerate(VAULT, 30)))),
    text(9, "note"),
)


def person(n: int, note: str = "new") -> Row:
    """The dictionaries of `vault` do not fit in memory together, and the notes do not fit in a sort."""
    return {
        "id": n,
        "email": f"{MARKER}.{n}@example.com",
        "tenant": MARKER,
        "ssn": f"{MARKER} {n}",
        "phone": f"{MARKER} {n}",
        "address": {"zip": f"{MARKER} {n}", "city": "Oslo"},
        "cards": [{"number": f"{MARKER} {n}", "kind": "debit"}],
        "vault": {name: f"{MARKER} {name} {n}".ljust(500, ".") for name in VAULT},
        "note": note + FILLER * (5000 if n == LARGE else 150),
    }


def shaped(row: Row) -> Row:
    return {
        "id": row["id"],
        "email": hashed(row["email"]),
        "tenant": hashed(row["tenant"]),
        "phone": None,
        "address": {"city": "Oslo"},
        "cards": [{"number": hashed(card["number"]), "kind": card["kind"]} for card in row["cards"]],
        "vault": hashed(row["vault"]),
        "note": row["note"],
    }


@pytest.fixture(scope="module")
def people(tmp_path_factory: pytest.TempPathFactory) -> Iterator[RecordedTable]:
    """Its files' paths hold the marker too. Its second commit deletes one row and updates the others."""
    lake = Lake(tmp_path_factory.mktemp("people") / "lake")
    with closing(lake.catalog):
        table = lake.create(SCHEMA, name="people")
        table.iceberg.update_spec().add_identity("tenant").commit()
        schema = table.iceberg.schema().as_arrow()
        table.iceberg.append(pa.Table.from_pylist([person(n, "old") for n in range(ROWS)], schema))
        table.iceberg.overwrite(pa.Table.from_pylist([person(n) for n in range(1, ROWS)], schema))
        assert all(MARKER in task.file.file_path for task in table.iceberg.scan().plan_files())
        yield table


@pytest.fixture(scope="module")
def wanted() -> list[Row]:
    return [shaped(person(n)) for n in range(1, ROWS)]


@pytest.fixture
def spy(tmp_path: Path) -> Spy:
    (tmp_path / "spill").mkdir()
    return Spy(tmp_path / "spill")


def assert_clean(spy: Spy, *more: bytes) -> None:
    sorts = [spill for spill in spy.spills if FILLER.encode() in spill]
    row_groups = [spill for spill in spy.spills if len(spill) > 1 << 20 and FILLER.encode() not in spill]
    assert (bool(sorts), bool(row_groups)) == (True, True), [len(spill) for spill in spy.spills]
    for place, content in enumerate([spy.output, *more, *spy.spills]):
        assert (place, content.find(MARKER.encode()), content.find(SECRET.encode())) == (place, -1, -1)


def test_with_no_mask_it_is_found_in_a_row_groups_spill(spy: Spy, people: RecordedTable) -> None:
    spy.run("scan", *people.in_catalog)
    assert any(MARKER.encode() in spill for spill in spy.spills)


def test_the_commands_that_print(spy: Spy, people: RecordedTable, wanted: list[Row]) -> None:
    table = [*people.in_catalog, *SHAPING]
    first = str(people.iceberg.snapshots()[0].snapshot_id)
    assert multiset(map(json.loads, spy.run("scan", *table).splitlines())) == multiset(wanted)
    assert hashed(MARKER) in spy.run("changes", *table, "--output", "csv")
    events = map(json.loads, spy.run("diff", *table, "--from", first).splitlines())
    assert [event["before"] for event in events if event["op"] == "d"] == [shaped(person(0, "old"))]
    assert "Oslo" in spy.run("audit", *table, "--id", person(0)["email"], "--output", "table")
    spy.run("history", *table)
    # Not every system takes nested columns.
    flat = ["--exclude-columns", "address,cards", "--ddl"]
    for form in [], *([*flat, system] for system in ("postgresql", "clickhouse", "doris", "flink")):
        described = spy.run("schema", *table, *form)
        assert [name for name in ("email", "ssn", "zip", "m23") if name in described] == ["email"]
    assert_clean(spy)


@pytest.mark.parametrize("format", FORMATS)
def test_topics(
    format: str,
    spy: Spy,
    people: RecordedTable,
    wanted: list[Row],
    admin: Admin,
    registry: Registry,
    open_pipeline: OpenPipeline,
) -> None:
    topic = f"people-{uuid.uuid4().hex}"
    admin.create(topic, settings={"max.message.bytes": "50000"})
    feed = Feed(open_pipeline(people.in_catalog, topic), format, registry)
    sides = {f"--{side}-topic": f"{topic}.{side}" for side in ("dead-letter", "schema", "transaction")}
    arguments = [*feed.pipeline.arguments, *feed.flags, *SHAPING, "--topic", topic, "--headers"]
    arguments += [word for pair in sides.items() for word in pair]

    spy.run("run", *arguments, "--once")
    [missing] = json.loads(spy.run("verify", *arguments, status=1))["examples"]
    assert missing["table"] == shaped(person(LARGE))
    for command in ["repair"], ["reload"], ["status"], ["checkpoint", "show"], ["check"]:
        spy.run(*command, *arguments)

    assert feed.rows() == multiset(row for row in wanted if row["id"] != LARGE)
    readers = [feed.pipeline.output, feed.pipeline.checkpoints]
    readers += [open_pipeline(people.in_catalog, side).output for side in sides.values()]
    topics = [[record for records in reader.to_the_end() for record in records] for reader in readers]
    assert all(topics)
    assert json.loads(topics[2][0].value)["key"] == {"email": hashed(person(LARGE)["email"])}
    assert_clean(spy, *(repr(records).encode() for records in topics))


def test_mirrors(spy: Spy, people: RecordedTable, wanted: list[Row], database: Database) -> None:
    arguments = [*people.in_catalog, *SHAPING, "--into", database.url]
    spy.run("run", *arguments, "--once", "--start", "earliest")
    database.update(people.name, "note = 'tampered'", "id = 3")
    assert json.loads(spy.run("verify", *arguments, status=1))["differing"] == 1
    spy.run("repair", *arguments)
    checkpoint = json.loads(spy.run("checkpoint", "show", *arguments))["checkpoint"]
    assert checkpoint["redaction"]["secret_fingerprint"]

    rows = database.rows(people.name)
    # ClickHouse's client gives text as bytes.
    assert {os.fsdecode(row["email"]) for row in rows} == {row["email"] for row in wanted}
    files = [file.read_bytes() for file in spy.folder.parent.glob("copy.db*")]
    assert_clean(spy, repr(rows).encode(), *files)


def test_a_message_about_a_file_leaves_out_its_partition(lake: Lake) -> None:
    table = lake.create(SCHEMA)
    table.iceberg.update_spec().add_identity("tenant").commit()
    table.append([person(1)])
    [file] = (local_path(task.file.file_path) for task in table.iceberg.scan().plan_files())
    file.write_bytes(b"damaged" * 100)
    failed = run("scan", *table.in_catalog, *SHAPING, status=1)
    assert f"tenant=*/{file.name}" in only_error(failed)
    assert MARKER not in failed.stderr


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_so_does_the_url_that_a_store_refuses(scheme: str, tmp_path: Path) -> None:
    bucket = Bucket(tmp_path / "bucket")

    def refuse_rows(request: Request, forward: Forward) -> Response:
        return storage_error(403, "AccessDenied") if "parquet" in request.path else bucket(request, forward)

    with closing(bucket.catalog), serving(refuse_rows) as server:
        table = bucket.create(f"{scheme}://lake/orders")
        table.iceberg.update_spec().add_identity("status").commit()
        table.append(orders([1], "s3cr3t"))
        failed = run("scan", *table.in_catalog, *flags(reaching(server)), "--mask", "status=null", status=1)
    assert "AccessDenied" in only_error(failed)
    assert "s3cr3t" not in failed.stderr
