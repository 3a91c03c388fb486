"""The commands around `run`, and copies that somebody else has touched."""

import json
import signal
from pathlib import Path

import pytest
import requests

from e2e import program
from e2e.config_file import write_config
from e2e.lake import Lake, orders, with_rows
from mirror.databases import Database
from mirror.mirror import Mirror, assert_holds
from operating.monitor import Scrape
from stack.ports import HOST, free_port


def test_verify_finds_what_was_edited_by_hand_and_repair_mends_it(mirror: Mirror, kind: str) -> None:
    mirror.table.append(orders(range(10)))
    mirror.once()
    assert mirror.verify()["rows"] == 10
    mirror.database.update(mirror.table.name, "status = 'edited'", "id = 1")
    mirror.database.execute(f"DELETE FROM {mirror.copy} WHERE id IN (2, 3)")
    extra = ", _version) VALUES (99, 1000)" if kind == "clickhouse" else ") VALUES (99)"
    mirror.database.execute(f"INSERT INTO {mirror.copy} (id{extra}")
    report = mirror.verify(missing=2, extra=1, differing=1)
    assert [example["key"].strip("()") for example in report["examples"] if example["kind"] == "extra"] == [
        "99"
    ]
    mirror.run("repair")
    mirror.assert_equal()
    mirror.verify()
    mirror.table.upsert(orders([4, 99], "paid"))
    mirror.once()
    mirror.assert_equal()


@pytest.mark.parametrize("kind", ["postgresql"])
def test_repair_writes_only_what_differs(mirror: Mirror) -> None:
    mirror.table.append(orders(range(10)))
    mirror.once()
    mirror.database.update(mirror.table.name, "status = 'edited'", "id = 1")
    versions = f"SELECT id, xmin::text FROM {mirror.copy} WHERE id <> 1 ORDER BY id"
    before = mirror.database.query(versions)
    mirror.run("repair")
    mirror.assert_equal()
    assert mirror.database.query(versions) == before


@pytest.mark.parametrize("kind", ["postgresql", "sqlite"])
def test_a_step_stops_at_a_row_that_the_copy_has_lost(mirror: Mirror) -> None:
    mirror.table.append(orders(range(3)))
    mirror.once()
    mirror.database.execute(f"DELETE FROM {mirror.copy} WHERE id = 1")
    mirror.table.delete("id < 2")
    assert "lacks 1 of the rows" in mirror.stops()


@pytest.mark.parametrize("fate", ["dropped", "emptied", "replaced"])
def test_a_copy_that_is_gone_is_noticed(mirror: Mirror, fate: str) -> None:
    mirror.table.append(orders(range(3)))
    mirror.once()
    if fate == "emptied":
        mirror.database.empty(mirror.table.name)
    else:
        mirror.database.execute(f"DROP TABLE {mirror.copy}")
    if fate == "replaced":
        mirror.database.create_by_hand(mirror.table.name)
    assert f"was {fate}" in json.loads(mirror.run("status").stdout)["reason"]
    assert f"was {fate}" in mirror.run("check", status=3).stdout
    assert f"was {fate}" in mirror.stops()
    mirror.run("reload")
    mirror.assert_equal()


def test_a_running_worker_notices_an_emptied_copy_at_its_next_step(mirror: Mirror) -> None:
    mirror.table.append(orders([1]))
    worker = mirror.follow()
    mirror.wait_until_equal(worker)
    mirror.database.empty(mirror.table.name)
    mirror.table.append(orders([2]))
    assert worker.status() == 3
    assert "was emptied" in worker.log


def test_another_table_is_taken_only_if_it_is_empty(mirror: Mirror) -> None:
    mirror.table.append(orders(range(3)))
    mirror.database.create_by_hand(mirror.table.name)
    mirror.database.execute(f"INSERT INTO {mirror.copy} VALUES (1, 2)")
    assert "did not create it" in mirror.stops()
    assert "did not create it" in mirror.run("reload", status=3).stderr
    assert mirror.database.query(f"SELECT * FROM {mirror.copy}") == [{"id": 1, "own": 2}]
    mirror.database.empty(mirror.table.name)
    mirror.once()
    mirror.table.upsert(orders([1], "paid"))
    mirror.once()
    mirror.assert_equal()


def test_another_pipeline_takes_a_copy_over_only_by_a_reload(mirror: Mirror) -> None:
    other = ["--name", f"other.{mirror.table.name}"]
    mirror.table.append(orders(range(3)))
    mirror.once()
    assert "another pipeline" in mirror.stops(*other)
    mirror.table.delete("id = 0")
    mirror.run("reload", *other)
    assert "taken over" in mirror.stops()
    # The first pipeline's step numbers are now far below the copy's versions.
    mirror.table.upsert(orders([1], "paid"))
    mirror.run("reload")
    mirror.table.upsert(orders([2], "paid"))
    mirror.once()
    mirror.assert_equal()


def test_a_copy_is_loaded_wherever_its_checkpoint_is_put(mirror: Mirror) -> None:
    table = mirror.table
    table.write_mixed_history()
    mirror.once("--start", "latest")
    mirror.assert_equal()
    assert mirror.checkpoint()["position"]["commit"] == table.head.commit
    mirror.run("checkpoint set", "--to", table.states[1].commit)
    assert mirror.once().count('"reason":"commit"') >= 4
    mirror.assert_equal()
    steps = mirror.checkpoint()["step"]
    table.delete("id < 5")
    mirror.run("checkpoint reset")
    mirror.once()
    mirror.assert_equal()
    assert mirror.checkpoint()["step"] == steps + 1


def test_check_and_status_write_nothing(mirror: Mirror, kind: str, tmp_path: Path) -> None:
    mirror.table.append(orders([1]))
    findings = [json.loads(line) for line in mirror.run("check").stdout.splitlines()]
    assert {"database", "permissions", "checkpoint"} <= {
        found["check"] for found in findings if found["result"] == "ok"
    }
    assert json.loads(mirror.run("status").stdout)["state"] == "unowned"
    assert mirror.checkpoint() is None
    assert not (tmp_path / "copy.db").exists()
    assert mirror.database.tables(mirror.table.name.split(".")[0]) == []


def test_a_pattern_with_metrics_probes_and_a_reload_beside_the_worker(
    lake: Lake, mirror: Mirror, tmp_path: Path
) -> None:
    database, port = mirror.database, free_port()
    tables = [mirror.table, *with_rows(lake, "a", "b")]
    top = {"name": lake.namespace, "catalog": lake.uri, "into": database.url, "poll": "50ms"}
    entry = {"table": f"{lake.namespace}.*", "into_table": "{namespace}.raw_{table}"}
    config = ["--config", write_config(tmp_path / "mirror.toml", top, [entry])]
    worker = mirror.start(["run", *config, "--listen", f"{HOST}:{port}"])
    worker.wait_for_log("serving /metrics")
    tables += with_rows(lake, "late")

    def get(path: str) -> requests.Response:
        return requests.get(f"http://{HOST}:{port}{path}", timeout=30)

    def steps(table: str) -> float:
        return Scrape(get("/metrics").text).get("steps_total", table=table) or 0

    worker.wait_for("the loads", lambda: all(steps(table.name) for table in tables) and get("/readyz").ok)
    assert Scrape(get("/metrics").text).get("events_total", table=tables[1].name, op="r") == 10
    statuses = program.json_lines("status", *config)
    assert [(status["state"], str(worker.pid) in status["owner"]) for status in statuses] == [
        ("following", True)
    ] * 4

    database.execute(f"DELETE FROM {database.copy_of(f'{lake.namespace}.raw_a')} WHERE id = 1")
    assert "workers" in program.run("repair", tables[1].name, *config).stderr
    worker.wait_for("the repair", lambda: steps(tables[1].name) == 2)
    for table in tables:
        assert_holds(database, table.name.replace(".", ".raw_"), table.iceberg.scan().to_arrow())
    program.run("verify", *config)
    assert worker.stop(signal.SIGTERM) == 0
    assert "Slots cannot change" in program.run("run", *config, "--slots", "2", "--once", status=3).stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--into", "mysql://u:secret@h/d"], "names no database"),
        (["--into", "sqlite://copy.db"], "sqlite:///relative.db"),
        (["--into", "sqlite:////no/such/folder/copy.db"], "folder"),
        (["--into", "postgresql://u:sec/ret@h/d"], "%-codes"),
        (["--into", "clickhouse://u:1/secret@h"], "%-codes"),
        (["--into", "sqlite:///copy.db", "--brokers", f"{HOST}:1"], "--brokers is for Kafka"),
        (["--into", "sqlite:///copy.db", "--format", "avro"], "--format is for Kafka"),
        (["--into", "sqlite:///copy.db", "--into-table", "{tabel}"], "{namespace} and {table}"),
        (["--into", f"postgresql://u:secret@{HOST}:1/d", "--into-table", "x" * 64], "63 bytes"),
        (["--into-table", "copy"], "Give --into too"),
    ],
)
def test_wrong_settings_are_refused(lake: Lake, args: list[str], words: str) -> None:
    said = program.run("run", *lake.create().in_catalog, "--once", *args, status=2).stderr
    assert words in said
    assert "secret" not in said


def test_two_tables_cannot_share_a_copy(lake: Lake, database: Database) -> None:
    with_rows(lake, "a", "b")
    source = [f"{lake.namespace}.*", "--catalog", lake.uri, "--name", lake.namespace]
    done = program.run("run", *source, "--into", database.url, "--into-table", "all", "--once", status=2)
    assert "would be that of" in done.stderr


@pytest.mark.parametrize("kind", ["postgresql", "clickhouse"])
def test_no_password_reaches_a_log(mirror: Mirror) -> None:
    mirror.table.append(orders([1]))
    assert "password-" not in mirror.once("--log-level", "debug") + mirror.run("check").stdout
    mirror.url = mirror.database.url.replace("password-", "password-wrong")
    for done in mirror.run("run", "--once", "--log-level", "debug", status=1), mirror.run("check", status=1):
        assert "refuses the login" in done.stderr + done.stdout
        assert "password-" not in done.stderr + done.stdout


def test_a_checkpoint_of_a_later_version_is_refused(mirror: Mirror, kind: str) -> None:
    mirror.once()
    ledger = "_laketail_checkpoints" if kind == "sqlite" else "laketail.checkpoints"
    later = """record = replace(record, '"version":1', '"version":3')"""
    where = f"source_table = '{mirror.table.name}'"
    if kind == "sqlite":
        mirror.database.execute(f"UPDATE {ledger} SET {later} WHERE {where}")
    else:
        mirror.database.update(ledger, later, where)
    assert "has version 3" in mirror.stops()
