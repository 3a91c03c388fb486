"""Glue, as moto serves it, and the Hive Metastore."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from hive_metastore.ttypes import CreateTableRequest, GetTableRequest, MetaException
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog

from e2e import model, program
from e2e.events import assert_same_events
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from e2e.program import only_error
from lakes import patterns
from lakes.following import assert_follows
from lakes.warehouse import PYARROW_IO, Warehouse
from stack import glue as glue_server
from stack import hive as hive_server
from stack.kafka import Kafka
from stack.minio import BUCKET, Minio

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def glue_properties() -> Iterator[dict[str, str]]:
    with glue_server.start() as properties:
        yield properties


@pytest.fixture(scope="module")
def hive_uri() -> Iterator[str]:
    with hive_server.start() as uri:
        yield uri


@pytest.fixture
def glue(minio: Minio, read_only: dict[str, str], glue_properties: dict[str, str]) -> Warehouse:
    writing = {"warehouse": f"s3://{BUCKET}/glue", **glue_properties, **minio.properties, **PYARROW_IO}
    return Warehouse(GlueCatalog("lake", **writing), "glue", glue_properties | read_only)


@pytest.fixture
def hive(hive_uri: str) -> Warehouse:
    return Warehouse(HiveCatalog("lake", uri=hive_uri, **PYARROW_IO), hive_uri, {})


@pytest.fixture(params=["glue", "hive"])
def metastore(request: pytest.FixtureRequest) -> Warehouse:
    return request.getfixturevalue(request.param)


def test_following(metastore: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = metastore.create()
    assert_follows(open_pipeline(metastore.source(table), table.name), table)


def test_a_pattern(kafka: Kafka, metastore: Warehouse, open_pipeline: OpenPipeline, tmp_path: Path) -> None:
    patterns.assert_follows_all(
        metastore, f"{metastore.namespace}*.*", kafka.bootstrap, open_pipeline, tmp_path
    )


def test_a_pattern_passes_over_an_insert_only_table(
    kafka: Kafka, hive: Warehouse, open_pipeline: OpenPipeline, tmp_path: Path
) -> None:
    table = hive.create()
    table.append(orders([1]))
    assert isinstance(hive.catalog, HiveCatalog)
    with hive.catalog._client as client:
        own = client.get_table(hive.namespace, "orders")
        own.tableName, own.tableType, own.id, own.sd.location = "acid", "MANAGED_TABLE", None, None
        own.parameters = {"transactional": "true", "transactional_properties": "insert_only"}
        client.create_table_req(CreateTableRequest(own, processorCapabilities=["HIVEMANAGEDINSERTWRITE"]))
        with pytest.raises(MetaException, match="insert-only"):
            client.get_table_req(GetTableRequest(hive.namespace, "acid"))
    patterns.run_once(hive, f"{hive.namespace}.*", kafka.bootstrap, tmp_path)
    events = open_pipeline(hive.source(table), table.name, hive.namespace).events()
    assert_same_events(events, model.load_then_changes([table.head]))


def test_a_missing_table(metastore: Warehouse) -> None:
    _, *options = metastore.source(metastore.create())
    for name in f"{metastore.namespace}.missing", "missing.orders":
        assert name in only_error(program.run("scan", name, *options, status=2))


def test_a_pin_is_refused(metastore: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = metastore.create()
    table.append(orders([1]))
    assert "--pin" in only_error(open_pipeline(metastore.source(table), table.name).once("--pin", status=2))
