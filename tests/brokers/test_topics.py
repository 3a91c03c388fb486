"""New topics, on two brokers that refuse small segments and default to one replica."""

from collections.abc import Iterator

import pytest

from e2e import program
from e2e.fixtures import Configure
from e2e.lake import ORDERS_WITHOUT_KEY, Lake, RecordedTable, orders, with_rows
from e2e.outcome import assert_delivered_once
from e2e.pipeline import Pipeline
from e2e.program import only_error
from operating.checking import check, only
from stack.admin import Admin
from stack.kafka import Kafka

TWO_REPLICAS = ("--replication-factor", "2")
COMPACT = ("--topic-config", "cleanup.policy=compact")


@pytest.fixture(scope="module")
def kafka() -> Iterator[Kafka]:
    defaults = {"default.replication.factor": 1, "min.insync.replicas": 1, "log.retention.ms": 86_400_000}
    with Kafka(2, properties=defaults, has_topic_policy=True, heap="256m") as cluster:
        yield cluster


def warnings(pipeline: Pipeline, *args: str) -> dict[tuple[str, str], str]:
    """By the topic and the check."""
    findings = [finding for finding in check(pipeline, *args) if finding["result"] == "warning"]
    return {(finding["subject"], finding["check"]): finding["message"] for finding in findings}


def test_the_checkpoint_topic_goes_without_what_the_policy_refuses(
    admin: Admin, table: RecordedTable, pipeline: Pipeline
) -> None:
    check(pipeline)
    assert "segment.bytes must be at least" in pipeline.once().stderr
    assert admin.own_settings(pipeline.checkpoints.topic) == {"cleanup.policy": "compact"}
    assert_delivered_once(pipeline, table)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--topic-config", "segment.bytes=2000000"], "segment.bytes must be at least"),
        (["--topic-config", "retention.days=1"], "retention.days"),
        (["--replication-factor", "3"], "only 2 broker"),
    ],
)
def test_check_and_run_are_refused_alike(
    admin: Admin, table: RecordedTable, pipeline: Pipeline, flags: list[str], reason: str
) -> None:
    failures = [finding for finding in check(pipeline, *flags, status=1) if finding["result"] == "failed"]
    assert failures
    for message in [
        *(finding["message"] for finding in failures),
        only_error(pipeline.once(*flags, status=1)),
    ]:
        assert reason in message
        assert flags[0] in message
    assert table.name not in admin.topics()


def test_each_topic_takes_the_settings_that_are_safe_for_it(
    admin: Admin, lake: Lake, configure: Configure
) -> None:
    plain, special = with_rows(lake, "plain", "special")
    durable = {"min.insync.replicas": "2"}
    kept = durable | {"retention.ms": "-1"}
    steps = f"{lake.namespace}.steps"
    own = {"topic_config": {"cleanup.policy": "compact"}, "transaction_topic": steps, "heartbeat": "1h"}
    pipeline = configure(
        {"table": plain.name},
        {"table": special.name, **own},
        slots=1,
        replication_factor=2,
        topic_config=kept | {"cleanup.policy": "delete"},
    )
    pipeline.once()
    expected = {
        plain.name: kept | {"cleanup.policy": "delete"},
        special.name: kept | {"cleanup.policy": "compact"},
        steps: kept,
        pipeline.checkpoints.topic: durable | {"cleanup.policy": "compact"},
        f"{pipeline.name}.heartbeats": durable | {"cleanup.policy": "compact", "segment.ms": "600000"},
    }
    assert {topic: admin.own_settings(topic) for topic in expected} == expected
    assert {admin.replicas(topic) for topic in expected} == {2}


def test_only_events_are_validated_against_a_schema(
    admin: Admin, table: RecordedTable, pipeline: Pipeline
) -> None:
    """Apache Kafka refuses a new topic with Confluent's setting, so none of the others has asked for it."""
    admin.create(table.name)
    letters = f"{table.name}.dead"
    pipeline.once("--topic-config", "confluent.value.schema.validation=true", "--dead-letter-topic", letters)
    assert {letters, pipeline.checkpoints.topic} <= admin.topics()


def test_no_compacted_topic_is_made_for_a_table_with_no_key(
    admin: Admin, lake: Lake, configure: Configure
) -> None:
    keyless = lake.create(ORDERS_WITHOUT_KEY, name="keyless")
    keyless.append(orders(range(3)))
    pipeline = configure({"table": keyless.name}, slots=1)
    assert "--topic-config" in only("failed", check(pipeline, *COMPACT, status=2))[1]
    assert "--topic-config" in only_error(pipeline.once(*COMPACT, status=2))
    assert keyless.name not in admin.topics()


def test_check_warns_of_one_replica_and_of_retention(
    admin: Admin, table: RecordedTable, pipeline: Pipeline
) -> None:
    lone = {(table.name, "replicas"), (pipeline.checkpoints.topic, "replicas")}
    before = warnings(pipeline)
    assert before.keys() == lone | {(table.name, "topic")}
    assert "--replication-factor" in before[table.name, "replicas"]
    assert "--topic-config" in before[table.name, "topic"]
    assert warnings(pipeline, *TWO_REPLICAS, *COMPACT) == {}
    assert warnings(pipeline, *TWO_REPLICAS, "--topic-config", "retention.ms=-1") == {}

    # The flags do nothing for a topic that is there.
    pipeline.once()
    after = warnings(pipeline, *TWO_REPLICAS, *COMPACT)
    assert after.keys() == before.keys()
    assert "`verify` and `repair`" in after[table.name, "topic"]
    admin.configure(table.name, "cleanup.policy", "compact")
    assert warnings(pipeline).keys() == lone


def test_a_zone_hint_stays_at_the_end_of_the_client_id(admin: Admin, pipeline: Pipeline) -> None:
    worker = pipeline.follow("--kafka", "client.id=shop,ws_az=eu-west-1a")
    worker.wait_for_log("took the slots")
    [client_id] = worker.wait_for("its member", lambda: admin.client_ids(pipeline.name))
    assert client_id.endswith(",ws_az=eu-west-1a")
    [status] = program.json_lines("status", *pipeline.arguments)
    assert status["owner"].startswith("shop,ws_az=eu-west-1a@")
