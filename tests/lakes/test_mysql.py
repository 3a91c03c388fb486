"""SQL catalogs in MySQL, read by a user who may only select from `iceberg_tables`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from e2e import program
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from e2e.program import only_error
from lakes import patterns, warehouse
from lakes.following import assert_follows
from lakes.warehouse import Warehouse
from stack import mysql as mysql_server
from stack.kafka import Kafka
from stack.mysql import MySql

pytestmark = pytest.mark.slow

PASSWORD = "p@ss/word-6e02b9"


@pytest.fixture(scope="module")
def mysql() -> Iterator[MySql]:
    with mysql_server.start() as started:
        yield started


def database_of(catalog: Warehouse) -> str:
    return catalog.uri.rpartition("/")[2]


@pytest.fixture
def owner(mysql: MySql, tmp_path: Path) -> Iterator[Warehouse]:
    database = warehouse.unique("catalog")
    mysql.execute(f"CREATE DATABASE {database}")
    opened = warehouse.in_sql(mysql.uri(database), tmp_path.as_uri(), {}, {})
    with closing(opened.catalog):
        yield opened


@pytest.fixture
def reader(mysql: MySql, owner: Warehouse) -> Warehouse:
    user, database = warehouse.unique("reader"), database_of(owner)
    mysql.execute(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'")
    mysql.execute(f"GRANT SELECT ON iceberg_tables TO {user}", database)
    return owner.at(mysql.uri(database, f"{user}:{quote(PASSWORD, safe='')}"))


def test_following(reader: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = reader.create()
    assert_follows(open_pipeline(reader.source(table), table.name), table)


def test_a_pattern(kafka: Kafka, reader: Warehouse, open_pipeline: OpenPipeline, tmp_path: Path) -> None:
    patterns.assert_follows_all(reader, f"{reader.namespace}.*", kafka.bootstrap, open_pipeline, tmp_path)


@pytest.mark.parametrize("driver", ["mysql", "mariadb"])
def test_a_jdbc_uri_and_a_name_with_quotes(reader: Warehouse, driver: str) -> None:
    table = reader.create("o'rders' OR '1'='1")
    table.append(orders([1]))
    reader.create("other").append(orders([2]))
    given = urlsplit(reader.uri)
    uri = f"jdbc:{driver}://{given.hostname}:{given.port}{given.path}"
    login = {"jdbc.user": given.username or "", "jdbc.password": PASSWORD}
    in_query = reader.at(f"{uri}?user={given.username}&password={given.password}&useSSL=false")
    for java in in_query, reader.at(uri).given(login):
        assert program.json_lines("scan", *java.source(table)) == table.head.rows
    # The server made its own certificate.
    strict = reader.at(f"{uri}?sslMode=VERIFY_IDENTITY").given(login)
    assert "certificate" in only_error(program.run("scan", *strict.source(table), status=1))


def test_a_binary_collation_and_a_view(mysql: MySql, reader: Warehouse) -> None:
    table = reader.create()
    table.append(orders([1]))
    binary = "ALTER TABLE iceberg_tables CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
    mysql.execute(binary, database_of(reader))
    assert program.json_lines("scan", *reader.source(table)) == table.head.rows
    mysql.execute("UPDATE iceberg_tables SET iceberg_type = 'VIEW'", database_of(reader))
    assert table.name in only_error(program.run("scan", *reader.source(table), status=2))


def test_a_pin_needs_more_than_select(
    owner: Warehouse, reader: Warehouse, open_pipeline: OpenPipeline
) -> None:
    table = reader.create()
    table.append(orders([1]))
    assert "UPDATE" in only_error(open_pipeline(reader.source(table), table.name).once("--pin", status=1))
    open_pipeline(replace(reader, uri=owner.uri).source(table), table.name).once("--pin")
    refs = table.iceberg.refresh().metadata.refs
    assert refs[f"laketail.{table.name}"].snapshot_id == refs["main"].snapshot_id


def test_wrong_settings_are_named(mysql: MySql, reader: Warehouse) -> None:
    options = ["sales.orders", "--log-level", "debug", "--catalog"]
    refused = program.run("scan", *options, reader.uri.replace("6e02b9", "6e02b9-wrong"), status=1)
    assert "password" in only_error(refused)
    assert "6e02b9" not in refused.stderr
    for database in "missing", "sys":
        wrong = program.run("scan", *options, mysql.uri(database), status=2)
        assert "not an Iceberg SQL catalog" in only_error(wrong)
