"""`check`."""

import signal
from pathlib import Path

import pytest

from e2e.fixtures import Configure
from e2e.lake import ORDERS_WITHOUT_KEY, Lake, RecordedTable, local_path, orders
from e2e.outcome import catch_up
from e2e.pipeline import Pipeline
from operating.checking import check, only
from stack import registry
from stack.admin import Admin
from stack.ports import HOST, free_port
from travel import terminal

CHECKS = {"config", "catalog", "storage", "brokers", "permissions", "registry", "checkpoint", "retention"}
# With the brokers' own retention, there is a warning about the topic.
COMPACT = ("--topic-config", "cleanup.policy=compact")


@pytest.fixture
def table(lake: Lake) -> RecordedTable:
    table = lake.create()
    table.append(orders(range(10)))
    return table


def files(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_tries_everything_and_writes_nothing(
    admin: Admin, table: RecordedTable, pipeline: Pipeline, tmp_path: Path
) -> None:
    before = admin.topics(), files(tmp_path)
    with registry.start() as schemas:
        avro = "--format", "avro", "--schema-registry", schemas.url
        others = "--dead-letter-topic", f"{table.name}.dead", "--transaction-topic", f"{table.name}.steps"
        findings = check(pipeline, *avro, *others, *COMPACT, "--pin")
    assert {(finding["check"], finding["result"]) for finding in findings} == {
        (name, "ok") for name in CHECKS
    }
    assert (admin.topics(), files(tmp_path)) == before
    assert pipeline.name not in admin.groups()
    assert schemas.versions == {}


def test_it_disturbs_no_worker(table: RecordedTable, pipeline: Pipeline) -> None:
    worker = pipeline.follow("--log-level", "debug")
    catch_up(worker, pipeline, table)
    shown = terminal.plain(terminal.show("check", *pipeline.arguments))
    assert f"ok       checkpoint   {table.name}: it can go on after step 1" in shown
    table.append(orders([10]))
    catch_up(worker, pipeline, table)
    assert worker.stop(signal.SIGTERM) == 0
    assert worker.log.count("opened slot") == 1


@pytest.mark.parametrize(
    ("flags", "failing", "fix"),
    [
        (["--kafka", "acks=0"], "config", "Remove it"),
        (["--key", "di"], "config", 'The nearest is "id"'),
        (["--spill-dir", "/no/such/folder"], "storage", "Give a writable folder"),
        (["--branch", "mian"], "catalog", 'It has ["main"]'),
        (["--start", "2001-01-01"], "checkpoint", "2001-01-01"),
    ],
)
def test_a_wrong_flag(pipeline: Pipeline, flags: list[str], failing: str, fix: str) -> None:
    name, message = only("failed", check(pipeline, *flags, status=2))
    assert name == failing
    assert fix in message


def test_one_failure_hides_no_other(lake: Lake, table: RecordedTable, configure: Configure) -> None:
    [file] = map(local_path, table.head.rows_by_file)
    file.unlink()
    with registry.start(login="user:right") as schemas:
        pipeline = configure(
            {"table": f"{lake.namespace}.missing"},
            {"table": table.name, "format": "avro", "schema_registry": schemas.url},
        )
        findings = check(pipeline, status=3)
    failed = {finding["check"]: finding["message"] for finding in findings if finding["result"] == "failed"}
    assert failed.keys() == {"catalog", "storage", "registry"}
    assert file.name in failed["storage"]
    assert "user and password" in failed["registry"]


@pytest.mark.slow
def test_brokers_that_are_down(pipeline: Pipeline) -> None:
    pipeline.address = f"{HOST}:{free_port()}"
    findings = check(pipeline, status=1)
    name, message = only("failed", findings)
    assert name == "brokers"
    assert "Check --brokers" in message
    assert "retention" in {finding["check"] for finding in findings}


def test_what_would_stop_the_table(admin: Admin, table: RecordedTable, pipeline: Pipeline) -> None:
    pipeline.once()
    assert "its key changed" in only("failed", check(pipeline, "--key", "customer", status=3))[1]
    assert "has no checkpoint" in only("failed", check(pipeline, "--name", f"{table.name}.new", status=3))[1]
    assert "set slots to 1" in only("failed", check(pipeline, "--slots", "2", status=3))[1]
    admin.configure(pipeline.checkpoints.topic, "cleanup.policy", "delete")
    assert "cleanup.policy to compact" in only("failed", check(pipeline, status=2))[1]


def test_short_retention_is_a_warning(table: RecordedTable, pipeline: Pipeline) -> None:
    table.append(orders([10]))
    pipeline.once(*COMPACT)
    assert "kept for 5days" in check(pipeline)[-1]["message"]
    age = "history.expire.max-snapshot-age-ms"
    table.iceberg.transaction().set_properties({age: 7_200_000}).commit_transaction()
    assert "kept for 2h" in only("warning", check(pipeline))[1]

    table.append(orders([11]))
    table.iceberg.transaction().set_properties({age: 1}).commit_transaction()
    name, message = only("warning", check(pipeline))
    assert name == "retention"
    assert "at any time" in message
    assert "--pin" in message


def test_retention_is_told_of_a_table_with_one_commit(table: RecordedTable, pipeline: Pipeline) -> None:
    table.iceberg.transaction().set_properties(
        {"history.expire.max-snapshot-age-ms": 60_000}
    ).commit_transaction()
    assert "kept for 1m" in only("warning", check(pipeline, *COMPACT))[1]


def test_a_compacted_topic_needs_a_key(admin: Admin, lake: Lake, configure: Configure) -> None:
    keyless = lake.create(ORDERS_WITHOUT_KEY, name="keyless")
    admin.create(keyless.name, settings={"cleanup.policy": "compact"})
    assert "is compacted" in only("failed", check(configure({"table": keyless.name}), status=2))[1]
