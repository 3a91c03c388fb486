"""Patterns, exclusions, and tables that are yet to be created."""

import json
import signal
from pathlib import Path

import pytest

from e2e import program
from e2e.fixtures import Configure, OpenPipeline, Watch
from e2e.lake import ORDERS, Lake, RecordedTable, orders, with_rows
from e2e.outcome import assert_delivered_once, assert_goes_on, catch_up
from e2e.pipeline import Pipeline
from e2e.program import only_error
from fleet.mounted import TAKEN, Mounted, then_logs
from operating.monitor import Monitor
from stack.admin import Admin


def own_topics(admin: Admin, lake: Lake) -> set[str]:
    return {topic for topic in admin.topics() if lake.namespace in topic} - {f"{lake.namespace}.checkpoints"}


def test_a_temporary_table_of_dbt_makes_no_topic(
    admin: Admin, lake: Lake, configure: Configure, watch: Watch
) -> None:
    [first, _] = with_rows(lake, "orders", "orders__dbt_backup")
    pattern = {"table": f"{lake.namespace}.*", "exclude": ["*__dbt_tmp"]}
    monitor = Monitor(configure(pattern, slots=1), "--exclude", f"{lake.namespace}.*_backup")
    catch_up(monitor.worker, watch(first), first)

    # The listing that finds the later table has seen the temporary one too.
    built, later = with_rows(lake, "customers__dbt_tmp", "later")
    catch_up(monitor.worker, watch(later), later)
    assert own_topics(admin, lake) == {first.name, later.name}

    swapped = RecordedTable(lake.catalog.rename_table(built.name, f"{lake.namespace}.customers"), lake.uri)
    swapped.states = built.states
    lake.catalog.drop_table(later.name)
    monitor.until("the dropped table to leave", lambda scrape: scrape.state(later.name) is None)
    catch_up(monitor.worker, watch(swapped), swapped)
    monitor.until_ready()
    assert_goes_on(monitor.worker, watch(swapped), swapped)
    assert own_topics(admin, lake) == {first.name, later.name, swapped.name}


def test_a_star_in_the_namespace_and_names_in_the_topic(
    admin: Admin, lake: Lake, configure: Configure, watch: Watch
) -> None:
    tables = {}
    for region in "eu", "us", "scratch":
        lake.catalog.create_namespace(f"{lake.namespace}_{region}")
        created = lake.catalog.create_table(f"{lake.namespace}_{region}.open orders", ORDERS)
        tables[region] = RecordedTable(created, lake.uri)
        tables[region].append(orders([1, 2], region))
    pattern = {"table": f"{lake.namespace}_*.*", "exclude": "*_scratch.*"}
    configure(pattern, topic="${TOPIC:-cdc.{namespace}.{table}}", slots=1).once()
    topics = {region: f"cdc.{lake.namespace}_{region}.open_orders" for region in ("eu", "us")}
    assert own_topics(admin, lake) == set(topics.values())
    for region, topic in topics.items():
        assert_delivered_once(watch(tables[region], topic), tables[region])


def test_a_new_exclusion_touches_only_what_it_excludes(
    lake: Lake, open_pipeline: OpenPipeline, watch: Watch, tmp_path: Path
) -> None:
    kept, junk = with_rows(lake, "kept", "junk")
    mounted = Mounted(tmp_path / "config")
    top = {"name": lake.namespace, "catalog": lake.uri, "slots": 1}
    pattern = {"table": f"{lake.namespace}.*"}
    mounted.configure(top, [pattern])
    worker = open_pipeline(["--config", mounted.config], "unused", lake.namespace).follow()
    catch_up(worker, watch(junk), junk)
    then_logs(worker, lambda: mounted.configure(top, [pattern | {"exclude": "junk"}]), TAKEN)
    assert f"{junk.name}: it is no longer in the config" in worker.log
    assert "new settings" not in worker.log
    assert_goes_on(worker, watch(kept), kept)


def test_a_table_is_waited_for(lake: Lake, open_pipeline: OpenPipeline) -> None:
    name = f"{lake.namespace}.orders"
    pipeline = open_pipeline([name, "--catalog", lake.uri], name)
    assert "no Iceberg table" in only_error(pipeline.once(status=2))
    monitor = Monitor(pipeline, "--wait", "--start", "empty")
    monitor.until_unready("waiting: ")
    assert monitor.scrape().state(name) == "waiting"
    [status] = program.json_lines("status", *pipeline.arguments, "--wait")
    assert status["state"] == "waiting"
    findings = program.json_lines("check", *pipeline.arguments, "--wait")
    assert any(found["result"] == "warning" and "waited for" in found["message"] for found in findings)

    [table] = with_rows(lake, "orders")
    catch_up(monitor.worker, pipeline, table)
    monitor.until_ready()
    assert monitor.worker.stop(signal.SIGTERM) == 0
    assert [event.after for event in pipeline.events()] == table.head.rows
    assert monitor.worker.log.count("It is waited for") == 1


def test_a_single_run_waits_for_a_folder_that_a_variable_names(
    lake: Lake, open_pipeline: OpenPipeline, tmp_path: Path
) -> None:
    [table] = with_rows(lake, "orders")
    aside = table.folder.parent.rename(tmp_path / "aside")
    pipeline = open_pipeline([table.folder], table.name)
    options = ["--brokers", pipeline.address, "--trust-listing", "--wait", "--once"]
    worker = pipeline.start(["run", *options], env={"LAKETAIL_TABLE": str(table.folder)})
    worker.wait_for_log("It is waited for")
    aside.rename(table.folder.parent)
    assert worker.status() == 0
    assert_delivered_once(pipeline, table)
    scanned = program.run("scan", env={"LAKETAIL_TABLE": str(table.folder)})
    assert [json.loads(line) for line in scanned.stdout.splitlines()] == table.head.rows


def test_beside_a_config_the_tables_variable_is_only_a_variable(
    lake: Lake, configure: Configure, watch: Watch
) -> None:
    tables = with_rows(lake, "a", "b")
    fleet = configure({"table": "${LAKETAIL_TABLE}"}, {"table": tables[1].name}, slots=1)
    env = {"LAKETAIL_TABLE": tables[0].name}
    assert "not a setting" not in program.run("run", *fleet.arguments, "--once", env=env).stderr
    for table in tables:
        assert_delivered_once(watch(table), table)
    assert len(program.run("checkpoint", "show", *fleet.arguments, env=env).stdout.splitlines()) == 2
    assert "name the TABLE" in only_error(
        program.run("checkpoint", "reset", *fleet.arguments, env=env, status=2)
    )


def test_a_setting_that_goes_unused_is_logged(table: RecordedTable, pipeline: Pipeline) -> None:
    table.append(orders(range(3)))
    assert "ignored" not in pipeline.once("--start", "load").stderr
    assert "ignored" not in pipeline.once().stderr
    log = pipeline.once("--start", "load", "--pin-interval", "5m").stderr
    assert log.count("--start is ignored") == 1
    assert "--pin-interval is ignored" in log


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--exclude", "customer"], "--exclude-columns"),
        (["--topic", "cdc.{tabel}"], "{namespace} and {table}"),
        (["--name", "cdc.{table}"], "one name for all tables"),
        (["--as", "orders"], "NAMESPACE.TABLE"),
    ],
)
def test_a_mistake_points_the_right_way(args: list[str], said: str) -> None:
    assert said in only_error(program.run("run", "shop.orders", *args, status=2))
