"""The servers, each started when a test first needs it, and a new warehouse in each for every test."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from e2e.lake import RecordedTable
from lakes import warehouse
from lakes.stand_ins import RestCatalog, serving
from lakes.warehouse import Warehouse
from stack import minio as minio_server
from stack import nessie as nessie_server
from stack import postgres as postgres_server
from stack import rest as rest_server
from stack.http_proxy import HttpProxy
from stack.minio import BUCKET, REGION, Minio
from stack.nessie import Nessie
from stack.ports import HOST
from stack.postgres import Postgres


@pytest.fixture(scope="package", autouse=True)
def no_cloud_account() -> Iterator[None]:
    """No client may pick up the developer's credentials, or go looking for a machine's."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        for name in "no_proxy", "NO_PROXY":
            patch.setenv(name, ",".join(filter(None, [HOST, os.environ.get(name)])))
        yield


@pytest.fixture(scope="package")
def minio() -> Iterator[Minio]:
    with minio_server.start() as started:
        yield started


@pytest.fixture(scope="package")
def rest_uri(minio: Minio) -> Iterator[str]:
    with rest_server.start(minio) as uri:
        yield uri


@pytest.fixture(scope="package")
def nessie(minio: Minio) -> Iterator[Nessie]:
    with nessie_server.start(minio) as started:
        yield started


@pytest.fixture(scope="package")
def postgres() -> Iterator[Postgres]:
    with postgres_server.start() as started:
        yield started


@pytest.fixture(scope="package")
def read_only(minio: Minio) -> dict[str, str]:
    """Storage properties with the least permissions that following takes."""
    return minio.properties | minio.read_only_keys()


@pytest.fixture
def rest(minio: Minio, rest_uri: str) -> Warehouse:
    """laketail has no storage keys but those that the catalog vends."""
    return warehouse.in_rest(rest_uri, minio.properties, {"s3.endpoint": minio.url, "s3.region": REGION})


@pytest.fixture
def sqlite(minio: Minio, read_only: dict[str, str], tmp_path: Path) -> Iterator[Warehouse]:
    opened = warehouse.in_sqlite(tmp_path, f"s3://{BUCKET}/sqlite", minio.properties, read_only)
    with closing(opened.catalog):
        yield opened


@pytest.fixture
def postgresql(minio: Minio, postgres: Postgres, read_only: dict[str, str]) -> Iterator[Warehouse]:
    """In a database of its own, as its owner."""
    database = warehouse.unique("catalog")
    postgres.execute(f"CREATE DATABASE {database}")
    opened = warehouse.in_sql(postgres.uri(database), f"s3://{BUCKET}/postgres", minio.properties, read_only)
    with closing(opened.catalog):
        yield opened


@pytest.fixture
def branch(nessie: Nessie) -> str:
    """A Nessie branch with nothing on it."""
    name = warehouse.unique("branch")
    nessie.create("BRANCH", name, "main")
    return name


@pytest.fixture
def on_branch(minio: Minio, nessie: Nessie, branch: str, read_only: dict[str, str]) -> Warehouse:
    return warehouse.in_rest(f"{nessie.url}/iceberg/{branch}", minio.properties, read_only)


@pytest.fixture
def catalog(table: RecordedTable) -> RestCatalog:
    """The stand-in for a REST catalog, which `server` serves."""
    return RestCatalog(table)


@pytest.fixture
def server(catalog: RestCatalog) -> Iterator[HttpProxy]:
    with serving(catalog) as started:
        yield started


@pytest.fixture
def catalog_proxy(rest_uri: str) -> Iterator[HttpProxy]:
    with HttpProxy(rest_uri) as proxy:
        yield proxy


@pytest.fixture
def storage_proxy(minio: Minio) -> Iterator[HttpProxy]:
    with HttpProxy(minio.url) as proxy:
        yield proxy


@pytest.fixture
def proxied(rest: Warehouse, catalog_proxy: HttpProxy, storage_proxy: HttpProxy) -> Warehouse:
    """The REST catalog and MinIO, which laketail alone reaches through proxies."""
    return rest.at(catalog_proxy.url).given({"s3.endpoint": storage_proxy.url})
