"""Each manifest's laketail container, as a local process with the same arguments, variables and config."""

import signal
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from deploy import chart
from deploy.pod import LocalPod, named, variables, wait_for_probes
from e2e import program
from e2e.fixtures import OpenPipeline
from e2e.lake import Lake, RecordedTable, orders, with_rows
from e2e.outcome import assert_delivered_once, assert_goes_on, catch_up
from e2e.pipeline import Pipeline
from mirror.databases import InSqlite
from mirror.mirror import Mirror
from stack.binary import REPOSITORY

EXAMPLES = REPOSITORY / "docker/kubernetes"


@pytest.fixture
def pod(lake: Lake, pipeline: Pipeline, tmp_path: Path) -> LocalPod:
    return LocalPod(lake, tmp_path, {"kafka:9092": pipeline.address, "warehouse": pipeline.name})


@pytest.mark.parametrize("source", [*chart.VALUES, "sidecar.yaml"])
def test_the_container_follows_a_table_and_answers_its_probes(
    source: str, pod: LocalPod, table: RecordedTable, pipeline: Pipeline
) -> None:
    is_chart = source in chart.VALUES
    manifest = chart.render(*chart.VALUES[source]) if is_chart else (EXAMPLES / source).read_text()
    container = named(pod.apply(manifest)["containers"], "laketail")
    table.append(orders(range(5)))
    worker = pipeline.start(container["args"], variables(container))
    catch_up(worker, pipeline, table)
    wait_for_probes(worker, container)
    if is_chart:
        # The chart's notes give these, to be run beside the worker.
        program.run("check", env=variables(container))
        assert table.name in program.run("status", env=variables(container)).stdout
    assert worker.stop(signal.SIGTERM) == 0
    assert_delivered_once(pipeline, table)


def test_an_upgrade_of_the_config_and_the_secret_reaches_a_running_worker(
    pod: LocalPod,
    lake: Lake,
    table: RecordedTable,
    pipeline: Pipeline,
    open_pipeline: OpenPipeline,
    tmp_path: Path,
) -> None:
    table.append(orders(range(5)))
    [refunds] = with_rows(lake, "refunds")
    before = chart.render(*chart.FULL)
    container = named(pod.apply(before)["containers"], "laketail")
    worker = pipeline.start(container["args"], variables(container))
    catch_up(worker, pipeline, table)

    config = tmp_path / "next.toml"
    entry = '[[tables]]\ntable = "sales.refunds"\ntopic = "${file:/etc/laketail/secret/topic}"\n'
    config.write_text(yaml.safe_load(chart.FULL_VALUES.read_text())["config"] + entry)
    topic = f"{lake.namespace}-from-the-secret"
    after = chart.render(*chart.FULL, f"--set-file=config={config}", f"--set=secret.files.topic={topic}")
    # So Kubernetes restarts no pod.
    assert chart.by_kind(after)["Deployment"] == chart.by_kind(before)["Deployment"]
    pod.apply(after)

    added = open_pipeline(refunds.in_catalog, topic, pipeline.name)
    catch_up(worker, added, refunds)
    assert_goes_on(worker, pipeline, table)
    assert_delivered_once(added, refunds)


def test_a_service_finds_its_sqlite_copy_loaded_and_then_kept_current(
    lake: Lake, table: RecordedTable, tmp_path: Path
) -> None:
    spec = LocalPod(lake, tmp_path, {}).apply((EXAMPLES / "sidecar-sqlite.yaml").read_text())
    [load], [service, sidecar] = spec["initContainers"], spec["containers"]
    assert named(service["volumeMounts"], "copy") == named(sidecar["volumeMounts"], "copy")
    database = InSqlite(Path(variables(service)["ORDERS_DATABASE"]))
    table.append(orders(range(5)))
    with closing(Mirror(database, table, tmp_path)) as mirror:
        program.run(*load["args"], env=variables(load))
        mirror.assert_equal()

        worker = mirror.start(sidecar["args"], variables(sidecar))
        table.upsert(orders([1, 5], "paid"))
        mirror.wait_until_equal(worker)
        wait_for_probes(worker, sidecar)
        assert worker.stop(signal.SIGTERM) == 0
        assert '"reason":"load"' not in worker.log
