"""The recipe that keeps a copy in DuckDB with one MERGE, run as its page has it."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import duckdb
import pyarrow as pa
import pytest
from duckdb import DuckDBPyConnection

from consumers import recipes
from delta.table import RecordedDelta
from e2e.events import Row, multiset
from e2e.lake import Lake, RecordedTable, local_path, orders
from package import spark_tables
from package.reading import connect, fetched, rows_of

HEADING = "Keep a copy in DuckDB"


class Copy:
    def __init__(self, table: Any) -> None:
        self.recipe: dict[str, Any] = {}
        exec(recipes.block(HEADING, "python"), self.recipe)
        self.database: DuckDBPyConnection = connect()
        self.table = table

    def load(self, at: int | str | None = None) -> None:
        self.recipe["load"](self.database, self.table, at)

    def catch_up(self, end: int | None = None) -> None:
        self.recipe["catch_up"](self.database, self.table, end)

    def rename(self) -> None:
        if "customer" in self.database.table("orders").columns:
            self.database.execute(recipes.block(HEADING, "sql"))

    def assert_holds(self, rows: list[Row]) -> None:
        assert multiset(fetched(self.database.table("orders"))) == multiset(rows)


def iceberg_writes(table: RecordedTable) -> list[Callable[[], object]]:
    def renamed(rows: list[Row]) -> list[Row]:
        return [row | {"buyer": row["customer"]} for row in rows]

    def roll_back() -> None:
        table.iceberg.manage_snapshots().set_current_snapshot(int(table.states[2].commit)).commit()

    return [
        lambda: table.append(orders(range(8))),
        lambda: table.upsert(orders([1, 2, 8], "shipped")),
        lambda: table.delete("id in (2, 5)"),
        lambda: table.upsert(orders([1, 9], "mistaken")),
        roll_back,
        lambda: table.iceberg.update_schema().rename_column("customer", "buyer").commit(),
        lambda: table.delete("id in (0, 5)"),
        lambda: table.append(renamed(orders([5], "again"))),
        lambda: table.overwrite(renamed(orders([1, 3, 5], "last"))),
    ]


def test_iceberg_after_each_write(laketail: ModuleType, lake: Lake, table: RecordedTable) -> None:
    copy = Copy(laketail.open(table.name, catalog=lake.uri))
    copy.load()
    for write in iceberg_writes(table):
        write()
        if "buyer" in table.iceberg.schema().column_names:
            copy.rename()
        copy.catch_up()
        copy.assert_holds(rows_of(table.iceberg.scan().to_arrow()))


def test_iceberg_from_every_start(laketail: ModuleType, lake: Lake, table: RecordedTable) -> None:
    for write in iceberg_writes(table):
        write()
    wanted = rows_of(table.iceberg.scan().to_arrow())
    copy = Copy(laketail.open(table.name, catalog=lake.uri))
    for start in ["empty", *(snapshot.snapshot_id for snapshot in table.iceberg.snapshots())]:
        copy.load(start)
        copy.rename()
        copy.catch_up()
        copy.assert_holds(wanted)


def test_delta_after_each_version(laketail: ModuleType) -> None:
    folder, versions = spark_tables.renamed_delta()
    copy = Copy(laketail.open(folder))
    copy.load(0)
    for version, rows in enumerate(versions):
        if rows and "buyer" in rows[0]:
            copy.rename()
        copy.catch_up(version)
        copy.assert_holds(rows)


def test_delta_from_every_start(laketail: ModuleType) -> None:
    folder, versions = spark_tables.renamed_delta()
    copy = Copy(laketail.open(folder))
    for start in ["empty", *range(len(versions))]:
        copy.load(start)
        copy.rename()
        copy.catch_up()
        copy.assert_holds(versions[-1])


def test_it_stops_at_columns_that_the_copy_lacks(laketail: ModuleType) -> None:
    folder, versions = spark_tables.renamed_delta()
    copy = Copy(laketail.open(folder))
    copy.load(1)
    with pytest.raises(ValueError, match="buyer"):
        copy.catch_up()
    copy.assert_holds(versions[1])


def test_it_stops_at_a_column_that_was_dropped_and_added_again(
    laketail: ModuleType, lake: Lake, table: RecordedTable
) -> None:
    table.append(orders([1, 2]))
    copy = Copy(laketail.open(table.name, catalog=lake.uri))
    copy.load()
    total = table.iceberg.schema().find_type("total")
    table.iceberg.update_schema().delete_column("total").commit()
    table.iceberg.update_schema().add_column("total", total).commit()
    table.append(orders([3]))
    with pytest.raises(ValueError, match="dropped and added again"):
        copy.catch_up()
    copy.load()
    copy.catch_up()
    copy.assert_holds(rows_of(table.iceberg.scan().to_arrow()))


@pytest.mark.parametrize(
    ("old", "new", "new_type"),
    [
        (pa.array([0.5], pa.float32()), pa.array([0.1234567890123]), "DOUBLE"),
        (pa.array([{"a": 1}]), pa.array([{"a": 2, "b": 7}]), "STRUCT(a BIGINT, b BIGINT)"),
    ],
    ids=["widened", "new field"],
)
def test_it_stops_at_a_type_that_the_copy_would_cut_short(
    laketail: ModuleType, lake: Lake, old: pa.Array, new: pa.Array, new_type: str
) -> None:
    old_rows, new_rows = pa.table({"id": [1], "v": old}), pa.table({"id": [2], "v": new})
    table = lake.catalog.create_table(f"{lake.namespace}.pairs", old_rows.schema)
    table.append(old_rows)
    copy = Copy(laketail.open(f"{lake.namespace}.pairs", catalog=lake.uri))
    copy.load()
    table.update_schema().union_by_name(new_rows.schema).commit()
    table.append(new_rows)
    with pytest.raises(ValueError, match="columns are now"):
        copy.catch_up()
    copy.database.execute(f"ALTER TABLE orders ALTER v TYPE {new_type}")
    copy.catch_up()
    copy.assert_holds(rows_of(table.scan().to_arrow()))


def test_a_failure_leaves_the_copy_and_its_position(laketail: ModuleType, delta: RecordedDelta) -> None:
    delta.append(orders([1]))
    copy = Copy(laketail.open(delta.folder))
    copy.load()
    delta.append(orders([2]))
    known = set(delta.delta.file_uris())
    delta.append(orders([3]))
    [file] = map(local_path, set(delta.delta.file_uris()) - known)
    away = file.rename(delta.folder.with_name("away"))
    with pytest.raises(duckdb.Error, match=file.name):
        copy.catch_up()
    copy.assert_holds(delta.states[1].rows)
    away.rename(file)
    copy.catch_up()
    copy.assert_holds(delta.head.rows)
