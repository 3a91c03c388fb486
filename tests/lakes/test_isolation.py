"""Storage that hangs for some tables costs another table of the same slot and bucket nothing."""

import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from e2e import model
from e2e.config_file import write_config
from e2e.events import assert_same_events
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from lakes.following import catch_up, change
from lakes.hanging import HangingBucket, hanging_bucket

STUCK = ("a_stuck", "b_stuck")


@pytest.fixture
def bucket(tmp_path: Path) -> Iterator[HangingBucket]:
    with hanging_bucket(tmp_path / "bucket") as bucket:
        yield bucket


@pytest.mark.parametrize("hangs_from", ["load", "update"])
@pytest.mark.parametrize("suffix", [".metadata.json", ".avro", ".parquet"])
def test_a_table_flows_while_two_others_hang(
    bucket: HangingBucket,
    open_pipeline: OpenPipeline,
    tmp_path: Path,
    suffix: str,
    hangs_from: str,
) -> None:
    tables = [bucket.create(f"s3://lake/{name}", name) for name in (*STUCK, "healthy")]
    *stuck, healthy = tables
    outputs = {table: open_pipeline(table.in_catalog, table.name, bucket.namespace) for table in tables}
    for table in tables:
        table.append(orders(range(1, 11)))
    top = {"name": bucket.namespace, "catalog": bucket.catalog_uri}
    config = write_config(tmp_path / "laketail.toml", top, [{"table": table.name} for table in tables])
    pipeline = open_pipeline(["--config", config], "unused", bucket.namespace)

    def hangs(key: str) -> bool:
        return key.startswith(STUCK) and key.endswith(suffix)

    if hangs_from == "load":
        bucket.hangs = hangs
    worker = pipeline.follow("--slots", "1", *bucket.flags)
    if hangs_from == "update":
        for table in stuck:
            catch_up(worker, outputs[table], table)
        bucket.hangs = hangs
        for table in stuck:
            table.upsert(orders([1, 11], "shipped"))
    worker.wait_for(
        "both tables to hang", lambda: {key.split("/")[0] for key in bucket.waiting} == set(STUCK)
    )

    catch_up(worker, outputs[healthy], healthy)
    change(healthy)
    catch_up(worker, outputs[healthy], healthy)
    assert not any(outputs[table].is_at(table.head.commit) for table in stuck)

    bucket.released.set()
    for table in stuck:
        catch_up(worker, outputs[table], table)
    assert worker.stop(signal.SIGTERM) == 0
    for table in tables:
        assert_same_events(outputs[table].events(), model.load_then_changes(table.states[1:]))
