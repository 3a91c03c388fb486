"""SQL catalogs in PostgreSQL, read by a role that may only select from `iceberg_tables`."""

from contextlib import closing
from dataclasses import replace
from urllib.parse import quote, urlsplit

import pytest

from e2e import program
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from e2e.program import only_error
from lakes import warehouse
from lakes.following import assert_ends_exact, assert_follows, change, load
from lakes.warehouse import Warehouse, flags
from stack.minio import BUCKET, Minio
from stack.postgres import Postgres

PASSWORD = "p@ss/word-c81f5b"


def database_of(catalog: Warehouse) -> str:
    return catalog.uri.rpartition("/")[2]


@pytest.fixture
def reader(postgres: Postgres, postgresql: Warehouse) -> Warehouse:
    role, database = warehouse.unique("reader"), database_of(postgresql)
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    postgres.execute(f"GRANT SELECT ON iceberg_tables TO {role}", database)
    return postgresql.at(postgres.uri(database, role, quote(PASSWORD, safe="")))


def test_the_layout_with_iceberg_type(reader: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = reader.create()
    assert_follows(open_pipeline(reader.source(table), table.name), table)


def test_the_layout_without_iceberg_type(
    minio: Minio, postgres: Postgres, reader: Warehouse, open_pipeline: OpenPipeline
) -> None:
    database = database_of(reader)
    postgres.execute("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type", database)
    old = warehouse.in_sql(postgres.uri(database), f"s3://{BUCKET}/old", minio.properties, reader.properties)
    with closing(old.catalog):
        table = old.create()
        assert_follows(open_pipeline(reader.source(table), table.name), table)


def test_a_dropped_connection(postgres: Postgres, reader: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = reader.create()
    pipeline = open_pipeline(reader.source(table), table.name)
    worker = load(pipeline, table)
    # Dividing by the count fails the statement unless it ended a connection.
    connections = f"pg_stat_activity WHERE datname = '{database_of(reader)}' AND usename LIKE 'reader%'"
    postgres.execute(f"SELECT 1 / count(pg_terminate_backend(pid)) FROM {connections}")
    change(table)
    assert_ends_exact(worker, pipeline, table)


def test_names_are_bound_and_a_driver_is_ignored(reader: Warehouse) -> None:
    table = reader.create("o'rders' OR '1'='1")
    table.append(orders([1]))
    reader.create("other").append(orders([2]))
    as_in_pyiceberg = reader.at(reader.uri.replace("postgresql:", "postgresql+psycopg2:"))
    assert program.json_lines("scan", *as_in_pyiceberg.source(table)) == table.head.rows


def test_a_jdbc_uri(postgres: Postgres, reader: Warehouse) -> None:
    table = reader.create()
    table.append(orders([1]))
    given = urlsplit(reader.uri)
    role, database = given.username or "", database_of(reader)
    postgres.execute(f"CREATE SCHEMA lake; GRANT USAGE ON SCHEMA lake TO {role}", database)
    postgres.execute("ALTER TABLE iceberg_tables SET SCHEMA lake", database)
    uri = f"jdbc:postgresql://{given.hostname}:{given.port}/{database}?currentSchema=lake"
    in_query = reader.at(f"{uri}&user={role}&password={quote(PASSWORD, safe='')}")
    in_properties = reader.at(uri).given({"jdbc.user": role, "jdbc.password": PASSWORD})
    for java in in_query, in_properties:
        assert program.json_lines("scan", *java.source(table)) == table.head.rows
    # This server has no TLS.
    refused = program.run("scan", *in_query.at(f"{in_query.uri}&ssl=true").source(table), status=1)
    assert "TLS" in only_error(refused)
    assert "c81f5b" not in refused.stderr


def test_a_view_is_not_a_table(postgres: Postgres, reader: Warehouse) -> None:
    table = reader.create()
    table.append(orders([1]))
    assert program.json_lines("scan", *reader.source(table)) == table.head.rows
    postgres.execute("UPDATE iceberg_tables SET iceberg_type = 'VIEW'", database_of(reader))
    assert table.name in only_error(program.run("scan", *reader.source(table), status=2))


def test_passwords_are_not_printed(reader: Warehouse) -> None:
    options = ["sales.missing", *flags(reader.properties), "--log-level", "debug", "--catalog"]
    missing = program.run("scan", *options, reader.uri, status=2)
    refused = program.run("scan", *options, reader.uri.replace("c81f5b", "c81f5b-wrong"), status=1)
    assert "password" in only_error(refused)
    assert "c81f5b" not in missing.stderr + refused.stderr


def test_a_pin_needs_more_than_select(minio: Minio, reader: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = reader.create()
    table.append(orders([1]))
    files = minio.client().list_objects_v2(Bucket=BUCKET, Prefix=f"postgres/{reader.namespace}")["KeyCount"]
    pipeline = open_pipeline(replace(reader, properties=minio.properties).source(table), table.name)
    assert "permission denied" in only_error(pipeline.once("--pin", status=1))
    assert (
        minio.client().list_objects_v2(Bucket=BUCKET, Prefix=f"postgres/{reader.namespace}")["KeyCount"]
        == files
    )
