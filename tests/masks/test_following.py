"""Masks and exclusions in a pipeline, while its table and its settings change."""

import json
import signal
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyiceberg.schema import Schema
from pyiceberg.types import DoubleType, FloatType, LongType, NestedField, StringType

from consumers.decoding import FORMATS
from consumers.feed import Feed
from delta.table import namespace
from e2e import forgery, program
from e2e.events import Row, multiset
from e2e.fixtures import Configure, OpenPipeline, Watch
from e2e.lake import Lake, RecordedTable, orders
from e2e.pipeline import LEAST_MEMORY, Pipeline
from e2e.program import json_lines, only_error
from faults.moments import LARGE, stop_within_a_step
from masks.hashes import SECRET, WITH_SECRET, hashed
from mirror.databases import Database
from mirror.mirror import MirrorOf
from stack.kafka import Kafka

SHAPING = ("--mask", "customer=hash", "--exclude-columns", "status", *WITH_SECRET)


def shaped(rows: list[Row], secret: str = SECRET) -> Counter[str]:
    return multiset(
        {"id": row["id"], "customer": hashed(row["customer"], secret), "total": str(row["total"])}
        for row in rows
    )


def append(table: RecordedTable, **row: object) -> None:
    table.iceberg.append(pa.Table.from_pylist([row], table.iceberg.schema().as_arrow()))


def rename(table: RecordedTable, **names: str) -> None:
    for old, new in names.items():
        table.iceberg.update_schema().rename_column(old, new).commit()


def drop_and_add(table: RecordedTable, *names: str) -> None:
    for name in names:
        table.iceberg.update_schema().delete_column(name).commit()
        table.iceberg.update_schema().add_column(name, StringType()).commit()


def last_row(pipeline: Pipeline) -> Row:
    return dict(pipeline.envelopes()[-1]["after"])


def ends(feed: Feed) -> list[int]:
    return [len(records) for records in feed.pipeline.output.to_the_end()]


def values_after(feed: Feed, counts: list[int]) -> list[bytes]:
    partitions = zip(feed.pipeline.output.to_the_end(), counts, strict=True)
    return [record.value or b"" for records, count in partitions for record in records[count:]]


@pytest.mark.parametrize("more", [(), ("--on-schema-change", "continue")], ids=["plain", "schema steps"])
def test_any_chain_of_renames_and_drops_is_followed(
    feed: Feed, table: RecordedTable, more: tuple[str]
) -> None:
    feed.options = (*SHAPING, *more)
    table.append(orders([1]))
    feed.once()

    rename(table, customer="buyer", status="state")
    table.iceberg.update_schema().add_column("tier", StringType()).commit()
    append(table, id=2, buyer="ann", state="x", tier="gold")
    feed.once()
    assert last_row(feed.pipeline) == {"id": 2, "buyer": hashed("ann"), "total": None, "tier": "gold"}
    feed.pipeline.once("--mask", "buyer=hash", "--exclude-columns", "state", *WITH_SECRET, *more)

    # No commit shows the names between.
    rename(table, buyer="client", state="stage")
    drop_and_add(table, "client", "stage")
    rename(table, client="payer", stage="phase")
    append(table, id=3, payer="bob", phase="x")
    feed.once()
    wanted = {"id": 3, "total": None, "tier": None, "payer": hashed("bob")}
    assert last_row(feed.pipeline) == wanted
    feed.verify()

    feed.reload()
    assert json.dumps(wanted) in feed.rows()
    feed.verify()


def test_a_column_that_is_dropped_and_added_again_does_not_flow(
    pipeline: Pipeline, table: RecordedTable
) -> None:
    table.append(orders([1]))
    worker = pipeline.follow(*SHAPING)
    worker.wait_for("the load", lambda: pipeline.is_at(table.head.commit))
    drop_and_add(table, "customer", "status")
    table.append(orders([2]))
    worker.wait_for("the commit", lambda: pipeline.is_at(table.head.commit))
    assert last_row(pipeline) == {"id": 2, "total": "2.60", "customer": hashed("customer 2")}


@pytest.mark.parametrize("start", ["earliest", "the first commit"])
def test_nor_under_the_name_that_it_had_before_the_start(
    pipeline: Pipeline, table: RecordedTable, start: str
) -> None:
    table.append(orders([1]))
    first = table.head.commit
    table.append(orders([2]))
    rename(table, customer="buyer")
    drop_and_add(table, "buyer")
    append(table, id=3, buyer="ann")
    flags = ("--mask", "buyer=hash", "--exclude-columns", "status,total", *WITH_SECRET)
    rows = [{"id": n, "customer": hashed(f"customer {n}")} for n in (1, 2)]
    rows.append({"id": 3, "buyer": hashed("ann")})

    pipeline.once(*flags, "--start", start if start == "earliest" else first)
    assert [event.after for event in pipeline.events()] == (rows if start == "earliest" else rows[1:])
    assert [event["after"] for event in json_lines("changes", *table.in_catalog, *flags)] == rows
    assert json_lines("scan", *table.in_catalog, *flags, "--at", first) == rows[:1]


def test_nor_after_the_table_is_created_again(feed: Feed, lake: Lake, table: RecordedTable) -> None:
    table.append(orders([1]))
    feed.once(*SHAPING)
    rename(table, customer="buyer")
    append(table, id=2, buyer="ann")
    feed.once(*SHAPING)

    lake.catalog.drop_table(table.name)
    texts = (
        NestedField(n, name, StringType())
        for n, name in enumerate(["status", "note", "buyer", "customer"], 1)
    )
    table = lake.create(
        Schema(*texts, NestedField(5, "id", LongType(), required=True), identifier_field_ids=[5])
    )
    append(table, id=1, status="x", note="plain", buyer="ann", customer="bob")
    unattended = ("--on-lost-history", "reload")
    assert "the settings no longer say so" in only_error(feed.once(*unattended, status=3))
    feed.once(*SHAPING, *unattended)
    assert feed.rows() == multiset(
        [{"note": "plain", "buyer": hashed("ann"), "customer": hashed("bob"), "id": 1}]
    )


def test_nor_after_a_delta_table_is_renamed_and_replaced(open_pipeline: OpenPipeline, tmp_path: Path) -> None:
    """delta-rs cannot write with column mapping, so those commits are by hand. One gap spans them all."""
    folder = tmp_path / namespace() / "people"
    write_deltalake(folder, pa.table({"id": [1], "email": ["ann"]}))
    pipeline = open_pipeline([folder, "--key", "id"], f"{folder.parent.name}.people")
    flags = ("--mask", "email=hash", *WITH_SECRET, "--settle", "1ms")
    pipeline.once(*flags)

    log = folder / "_delta_log"
    actions = [json.loads(line) for line in (log / f"{0:020}.json").read_text().splitlines()]
    [metadata] = (action["metaData"] for action in actions if "metaData" in action)
    schema = json.loads(metadata["schemaString"])
    for number, field in enumerate(schema["fields"], 1):
        field["metadata"] = {
            "delta.columnMapping.id": number,
            "delta.columnMapping.physicalName": field["name"],
        }
    schema["fields"][1]["name"] = "contact"
    renamed = {
        **metadata,
        "schemaString": json.dumps(schema),
        "configuration": {"delta.columnMapping.mode": "name"},
    }
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    (log / f"{1:020}.json").write_text(
        f"{json.dumps({'protocol': protocol})}\n{json.dumps({'metaData': renamed})}\n"
    )

    other = tmp_path / "other"
    write_deltalake(other, pa.table({"id": [2], "contact": ["bob"]}))
    [file] = other.glob("*.parquet")
    file.rename(folder / file.name)
    replacing = [json.loads(line) for line in (other / f"_delta_log/{0:020}.json").read_text().splitlines()]
    replacing = [action for action in replacing if "protocol" not in action]
    replacing += [{"remove": action["add"]} for action in actions if "add" in action]
    (log / f"{2:020}.json").write_text("".join(f"{json.dumps(action)}\n" for action in replacing))

    pipeline.once(*flags)
    assert [event.after for event in pipeline.events()[1:]] == [None, {"id": 2, "contact": hashed("bob")}]

    for name in "email", "contact":
        masked = (folder, "--mask", f"{name}=hash", *WITH_SECRET)
        assert json_lines("scan", *masked) == [{"id": 2, "contact": hashed("bob")}]
        assert json_lines("scan", *masked, "--at", "0") == [{"id": 1, "email": hashed("ann")}]
        assert json_lines("changes", *masked)[0]["after"] == {"id": 1, "email": hashed("ann")}


@pytest.mark.slow
def test_a_step_that_is_killed_resumes_with_the_same_hashes(
    kafka: Kafka, pipeline: Pipeline, table: RecordedTable
) -> None:
    """A path that holds a value is no bookmark, and the deletes are sorted by their hashes."""
    table.iceberg.update_spec().add_identity("customer").commit()
    flags = (*SHAPING, "--mask", "id=hash", *LEAST_MEMORY)

    def kill_and_resume() -> None:
        stop_within_a_step(kafka, pipeline, signal.SIGKILL, *flags)
        assert "customer=" not in json.dumps(pipeline.stored_so_far())
        pipeline.once(*flags)

    rows = orders(range(LARGE))
    table.append(rows)
    kill_and_resume()
    table.delete("id >= 10")
    kill_and_resume()

    wanted = [{**row, "id": hashed(row["id"])} for row in rows]
    events = pipeline.events()
    assert multiset(event.after for event in events if event.after) == shaped(wanted)
    assert multiset(event.before for event in events if event.before) == shaped(wanted[10:])


def test_other_settings_stop_the_table_until_it_is_reloaded(feed: Feed, table: RecordedTable) -> None:
    table.append(orders([1]))
    feed.once(*SHAPING)
    table.append(orders([2]))
    stored = forgery.stored(feed.pipeline)
    assert stored["version"] == 2
    assert SECRET not in json.dumps(stored, ensure_ascii=False)

    other_secret = (*SHAPING[:-1], "another")
    for flags, said in [
        (other_secret, "--mask-secret is not the secret"),
        (SHAPING[2:], '"customer" was hashed so far'),
        ((*SHAPING[:2], *WITH_SECRET), '"status" was excluded so far'),
        ((*SHAPING, "--mask", "customer=null"), '"customer" is to be masked by null'),
        ((*SHAPING, "--exclude-columns", "total"), '"total" is to be excluded'),
    ]:
        error = only_error(feed.once(*flags, status=3))
        assert said in error
        assert "laketail reload" in error
    program.run("verify", *feed.pipeline.arguments, *other_secret, status=3)
    assert "--mask-secret" in only_error(feed.once(*SHAPING[:-2], status=2))
    assert forgery.stored(feed.pipeline) == stored

    feed.reload(*other_secret)
    assert feed.rows() == shaped(orders([1, 2]), "another")
    feed.once(*SHAPING, status=3)
    program.run("checkpoint", "set", *feed.pipeline.arguments, "--to", table.head.commit)
    feed.once(status=3)

    feed.reload()
    assert feed.rows() == multiset(table.head.rows)
    assert forgery.stored(feed.pipeline)["version"] == 1


@pytest.mark.parametrize("format", FORMATS)
def test_a_new_mask_does_not_send_old_values_again(feed: Feed, table: RecordedTable) -> None:
    table.append(orders([1, 2]))
    feed.once()
    table.delete("id = 1")
    earlier = ends(feed)
    feed.options = SHAPING
    assert "reloaded instead of repaired" in feed.repair().stderr

    later = values_after(feed, earlier)
    assert len(later) >= sum(earlier)
    assert [value for value in later if b"customer 1" in value or b"placed" in value] == []
    assert feed.rows() == shaped(orders([2]))
    feed.verify()


@pytest.mark.parametrize(
    ("flags", "status"), [(("--mask", "status=null"), 3), (("--exclude-columns", "status"), 0)]
)
def test_nor_does_a_column_that_takes_a_masked_name(
    feed: Feed, table: RecordedTable, flags: tuple[str, str], status: int
) -> None:
    feed.options = flags
    table.append(orders([1, 2]))
    feed.once()
    table.iceberg.update_schema().delete_column("status").commit()
    rename(table, customer="status")
    append(table, id=3, status="customer 3")
    earlier = ends(feed)
    feed.once(status=status)

    table.iceberg.delete("id = 1")
    feed.reload()
    assert [event.before["id"] for event in feed.events() if event.op == "d"] == [1]
    assert [value for value in values_after(feed, earlier) if b"customer " in value] == []
    feed.verify()


def test_hashing_a_key_makes_it_another_key(feed: Feed, table: RecordedTable) -> None:
    feed.options = ("--key", "customer")
    table.append(orders([1]))
    feed.once()
    assert "the key has changed" in only_error(feed.reload(*SHAPING, status=3))


@pytest.mark.parametrize("kind", ["sqlite"])
def test_a_change_that_would_leave_a_copy_wrong_stops_it(
    lake: Lake, mirror_of: MirrorOf, database: Database
) -> None:
    fields = [NestedField(2, "score", FloatType()), NestedField(3, "spare", StringType())]
    table = lake.create(
        Schema(NestedField(1, "id", LongType(), required=True), *fields, identifier_field_ids=[1])
    )
    mirror = mirror_of(table, "--mask", "score=hash", *WITH_SECRET)
    append(table, id=1, score=0.1, spare="plain")
    mirror.once()
    assert database.rows(table.name) == [{"id": 1, "score": hashed(0.1), "spare": "plain"}]
    [record] = database.query("SELECT * FROM _laketail_checkpoints")
    assert any('"version":2' in str(value) for value in record.values())

    table.iceberg.update_schema().update_column("score", DoubleType()).commit()
    assert "changed from float to double" in mirror.stops()
    mirror.run("reload")
    widened = hashed(pa.scalar(0.1, pa.float32()).as_py())
    assert database.rows(table.name) == [{"id": 1, "score": widened, "spare": "plain"}]

    rename(table, score="old_score", spare="score")
    assert "has taken the name of a masked one" in mirror.stops()
    mirror.run("reload")
    assert database.rows(table.name) == [{"id": 1, "old_score": widened, "score": hashed("plain")}]
    mirror.verify()


def test_those_of_a_config_file_add_up(configure: Configure, watch: Watch, table: RecordedTable) -> None:
    table.append(orders([1]))
    own = {"table": table.name, "mask.total": "null", "exclude_columns": []}
    configure(own, mask=["customer=hash"], exclude_columns=["status"], mask_secret=SECRET, slots=1).once()
    assert last_row(watch(table)) == {"id": 1, "customer": hashed("customer 1"), "total": None}
