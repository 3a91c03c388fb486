"""A Kafka password that is rotated while the worker runs."""

import signal
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from e2e.fixtures import OpenPipeline
from e2e.lake import Lake, RecordedTable, orders
from e2e.outcome import assert_goes_on, catch_up
from e2e.pipeline import Pipeline
from e2e.security import least_acls
from fleet.mounted import REFUSED, TAKEN, Mounted, then_logs
from operating.monitor import Monitor
from stack.admin import Admin
from stack.kafka import Kafka

OLD, NEW = "old-horse-41c7", "new-horse-8d02"


@pytest.fixture
def kafka(secure_kafka: Kafka) -> Kafka:
    return secure_kafka


def set_password(kafka: Kafka, user: str, password: str) -> None:
    client = AdminClient({"bootstrap.servers": kafka.bootstrap})
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    change = UserScramCredentialUpsertion(user, scram, password.encode())
    client.alter_user_scram_credentials([change])[user].result(90)


@pytest.mark.parametrize("is_early", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_rotated_password(
    kafka: Kafka,
    admin: Admin,
    lake: Lake,
    table: RecordedTable,
    pipeline: Pipeline,
    login: dict[str, str],
    open_pipeline: OpenPipeline,
    tmp_path: Path,
    is_early: bool,
) -> None:
    """The file changes after the brokers have learnt the password, or before."""
    user, mounted = lake.namespace, Mounted(tmp_path / "config")
    set_password(kafka, user, OLD)
    for acl in least_acls(pipeline).values():
        admin.allow(user, *acl)
    options = login | {"sasl.username": user, "sasl.password": mounted.reference("password")}
    top = {"name": pipeline.name, "catalog": lake.uri, "slots": 1}
    mounted.update({"password": OLD})
    mounted.configure(
        top | {f"kafka.{key}": value for key, value in options.items()}, [{"table": table.name}]
    )
    fleet = open_pipeline(["--config", mounted.config], "unused", pipeline.name)
    fleet.address = pipeline.address
    monitor = Monitor(fleet)
    worker = monitor.worker
    catch_up(worker, pipeline, table)

    if is_early:
        refusal = then_logs(worker, lambda: mounted.update({"password": NEW}), REFUSED)
        assert "authentication" in refusal.lower()
        table.append(orders([10]))
        catch_up(worker, pipeline, table)
        set_password(kafka, user, NEW)
        then_logs(worker, lambda: worker.send(signal.SIGHUP), TAKEN)
    else:
        set_password(kafka, user, NEW)
        then_logs(worker, lambda: mounted.update({"password": NEW}), TAKEN)

    # The old password opens no connection now, and a worker that joins again has only new ones.
    worker.wait_for("it to join again", lambda: worker.log.count("took the slots") == 2)
    monitor.until_ready()
    assert_goes_on(worker, pipeline, table)
    assert OLD not in worker.log
    assert NEW not in worker.log
