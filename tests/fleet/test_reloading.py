"""The config file is read again while the worker runs."""

import json
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import pytest

from e2e import model, program
from e2e.config_file import config_text
from e2e.events import assert_same_events
from e2e.fixtures import OpenPipeline, Watch
from e2e.lake import Lake, RecordedTable, orders, with_rows
from e2e.outcome import assert_delivered_once, assert_goes_on, catch_up
from e2e.pipeline import Pipeline
from fleet.mounted import CONFIG, REFUSED, TAKEN, Mounted, then_logs
from operating.monitor import Monitor, Scrape, entries
from stack import registry as stand_in
from stack.kafka import Kafka


@pytest.fixture
def mounted(tmp_path: Path) -> Mounted:
    return Mounted(tmp_path / "config")


@pytest.fixture
def fleet(lake: Lake, mounted: Mounted, open_pipeline: OpenPipeline) -> Pipeline:
    return open_pipeline(["--config", mounted.config], "unused", lake.namespace)


@pytest.fixture
def top(lake: Lake) -> dict[str, object]:
    return {"name": lake.namespace, "catalog": lake.uri, "slots": 1}


def listed(tables: Sequence[RecordedTable]) -> list[dict[str, object]]:
    return [{"table": table.name} for table in tables]


@contextmanager
def being_written(tables: Sequence[RecordedTable]) -> Iterator[None]:
    is_done = threading.Event()

    def write() -> None:
        for number in count():
            if is_done.wait(0.02):
                return
            tables[number % len(tables)].append(orders([number]))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            yield
        finally:
            is_done.set()
        writing.result()


def sent(scrape: Scrape, table: RecordedTable) -> float:
    return scrape.get("events_total", table=table.name, op="c") or 0


def test_untouched_tables_neither_pause_nor_repeat(
    kafka: Kafka, lake: Lake, top: dict[str, object], mounted: Mounted, fleet: Pipeline, tmp_path: Path
) -> None:
    tables = [lake.create(name=f"t{number:02}") for number in range(21)]
    removed, retuned, added, *untouched = tables
    top |= {"slots": 4, "start": "empty"}
    mounted.configure(top, listed([removed, retuned, *untouched]))
    monitor = Monitor(fleet, "--log-level", "debug")
    worker = monitor.worker

    def assert_flowing(*others: RecordedTable) -> Scrape:
        before = monitor.scrape()

        def have_moved(scrape: Scrape) -> bool:
            assert {scrape.state(table.name) for table in untouched} == {"following"}
            return all(sent(scrape, table) > sent(before, table) for table in [*untouched, *others])

        return monitor.until("a further event of each table", have_moved)

    with being_written(tables):
        monitor.until("a first event of each", lambda scrape: all(sent(scrape, table) for table in untouched))
        settled = len(entries(worker))

        changed = [{"table": retuned.name, "read_rewrites": True}, *listed([added, *untouched])]
        then_logs(worker, lambda: mounted.configure(top, changed), TAKEN)
        scrape = assert_flowing(retuned, added)
        assert scrape.state(removed.name) is None
        left_at = sent(scrape, removed)

        broken = {CONFIG: config_text(top, changed[:3]) + "[[tables"}
        assert "not valid TOML" in then_logs(worker, lambda: mounted.update(broken), REFUSED)
        # Valid by itself, and wrong only once most of it has been worked out.
        colliding = [{"table": table.name, "topic": added.name} for table in untouched]
        assert "would share" in then_logs(worker, lambda: mounted.configure(top, colliding), REFUSED)
        scrape = assert_flowing(retuned, added)
        assert (scrape.get("config_refused"), scrape.get("ready")) == (1, 1)
        assert sent(scrape, removed) == left_at

        then_logs(worker, lambda: mounted.configure(top, [*changed, *listed([removed])]), TAKEN)
        then_logs(worker, lambda: worker.send(signal.SIGHUP), TAKEN)
        scrape = assert_flowing(retuned, added, removed)
        assert (scrape.get("config_refused"), scrape.get("config_reloads_total")) == (0, 3)

    monitor.until("every row", lambda scrape: all(sent(scrape, t) == len(t.head.rows) for t in tables))
    since = [entry for entry in entries(worker)[settled:] if "step" not in entry]
    assert worker.stop(signal.SIGTERM) == 0

    # Nothing but steps was logged of an untouched table, no slot moved, and each kept its one writer.
    assert not {entry.get("table") for entry in since} & {table.name for table in untouched}
    assert not [entry for entry in since if "the slots" in entry["message"]]
    for records in fleet.checkpoints.to_the_end():
        assert len({json.loads(record.value)["writer"] for record in records}) <= 1
    for table in tables:
        with closing(Pipeline(kafka.bootstrap, table.in_catalog, table.name, fleet.name, tmp_path)) as topic:
            assert_same_events(topic.events(), model.changes(table.states))


def test_a_refused_file_leaves_each_topic_with_its_table(
    lake: Lake, top: dict[str, object], mounted: Mounted, fleet: Pipeline, watch: Watch
) -> None:
    a, b, c = with_rows(lake, "a", "b", "c")
    mounted.configure(top, listed([a, b]))
    worker = fleet.follow()
    catch_up(worker, watch(a), a)

    def refusal(tables: Sequence[dict[str, object]], **changed: object) -> str:
        return then_logs(worker, lambda: mounted.configure(top | changed, tables), REFUSED)

    assert "would share" in refusal([*listed([b]), {"table": c.name, "topic": b.name}])
    assert f"with {a.name}" in refusal([*listed([a, b]), {"table": c.name, "topic": a.name}])
    assert "name cannot change" in refusal(listed([c]), name="another")

    def take() -> None:
        mounted.configure(top | {"memory": "1GiB"}, listed([a, b, c]))

    assert "memory has changed" in then_logs(worker, take, "until the worker is restarted")
    catch_up(worker, watch(c), c)
    assert_goes_on(worker, watch(c), c)


def test_a_table_that_a_setting_stopped_goes_on_once_that_is_undone(
    lake: Lake, top: dict[str, object], mounted: Mounted, fleet: Pipeline, watch: Watch
) -> None:
    table, other = with_rows(lake, "a", "b")
    mounted.configure(top, listed([table, other]))
    monitor = Monitor(fleet)
    catch_up(monitor.worker, watch(table), table)
    mounted.configure(top, [{"table": table.name, "where": "id > 3"}, *listed([other])])
    monitor.until_unready("filter changed")
    # As an editor saves it, in place.
    mounted.config.write_text(config_text(top, listed([table, other])))
    monitor.until_ready()
    assert_goes_on(monitor.worker, watch(table), table)


def test_a_rotated_registry_password(
    lake: Lake, top: dict[str, object], mounted: Mounted, fleet: Pipeline, watch: Watch
) -> None:
    table, other = with_rows(lake, "avro", "json")
    with stand_in.start(login="tail:first-5e1f") as registry:
        url = registry.url.replace("//", f"//tail:{mounted.reference('password')}@")
        mounted.update({"password": "first-5e1f\n"})
        avro = {"table": table.name, "format": "avro", "schema_registry": url}
        mounted.configure(top, [avro, *listed([other])])
        worker, topic = fleet.follow(), watch(table)
        catch_up(worker, topic, table)

        registry.login = "tail:second-9c2a"
        then_logs(worker, lambda: mounted.update({"password": "second-9c2a\n"}), TAKEN)
        table.iceberg.update_schema().rename_column("status", "state").commit()
        table.append([{"id": 10}])
        catch_up(worker, topic, table)
        assert '"state"' in registry.versions[f"{table.name}-value"][-1]
    assert [len(records) for records in topic.output.to_the_end()] == [11]
    assert "first-5e1f" not in worker.log
    assert "second-9c2a" not in worker.log


def test_sighup_ends_no_worker(table: RecordedTable, pipeline: Pipeline) -> None:
    table.append(orders(range(10)))
    worker = pipeline.follow()
    catch_up(worker, pipeline, table)
    then_logs(worker, lambda: worker.send(signal.SIGHUP), "SIGHUP is ignored")
    assert_goes_on(worker, pipeline, table)


@pytest.mark.slow
@pytest.mark.parametrize("slots", [4, 1], ids=["two owners", "a standby"])
def test_workers_compare_the_tables_that_they_have_now(
    lake: Lake, top: dict[str, object], open_pipeline: OpenPipeline, watch: Watch, tmp_path: Path, slots: int
) -> None:
    first, second = with_rows(lake, "a", "b")
    top |= {"slots": slots}
    mounts = [Mounted(tmp_path / name) for name in ("one", "two")]
    pipelines = [open_pipeline(["--config", mount.config], "unused", lake.namespace) for mount in mounts]
    monitors = []
    for mount, pipeline in zip(mounts, pipelines, strict=True):
        mount.configure(top, listed([first]))
        monitors.append(Monitor(pipeline))
        monitors[-1].until_ready()
    monitors[1].worker.wait_for_log("took the slots" if slots > 1 else "standing by")
    moves = [monitor.worker.log.count("the slots [") for monitor in monitors]

    def until_differing(workers: int) -> None:
        for monitor in monitors:
            monitor.until("the comparison", lambda scrape: scrape.get("workers_with_other_tables") == workers)

    mounts[0].configure(top, listed([first, second]))
    until_differing(1)
    mounts[1].configure(top, listed([first, second]))
    until_differing(0)
    assert [monitor.worker.log.count("the slots [") for monitor in monitors] == moves
    catch_up(monitors[0].worker, watch(second), second)
    assert_delivered_once(watch(second), second)
    assert {line["state"] for line in program.json_lines("status", *pipelines[0].arguments)} == {"following"}
