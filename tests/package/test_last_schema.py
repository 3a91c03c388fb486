"""Changes in the last schema add up to the table's rows, whatever happened to its columns on the way."""

import json
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.types import StringType

from e2e.events import multiset
from e2e.lake import Lake, local_path
from lakes.expiry import expire
from package.reading import replayed, rows_of

PAIRS = pa.table({"id": [1, 2], "v": ["x", "y"]})


def create(lake: Lake, rows: pa.Table) -> Any:
    table = lake.catalog.create_table(f"{lake.namespace}.pairs", rows.schema)
    table.append(rows)
    return table


def imported(lake: Lake, file: Path) -> Any:
    """A table whose one file has no field ids, and so is read through a name mapping."""
    pq.write_table(PAIRS, file)
    table = lake.catalog.create_table(f"{lake.namespace}.pairs", PAIRS.schema)
    table.add_files([str(file)])
    return table


def compact(table: Any) -> None:
    """PyIceberg cannot compact. This is its overwrite with the same rows, under a compaction's name."""
    rows = table.scan().to_arrow()
    old_files = [task.file for task in table.scan().plan_files()]
    with table.transaction() as transaction, transaction.update_snapshot().overwrite() as overwrite:
        for file in old_files:
            overwrite.delete_data_file(file)
        for file in _dataframe_to_data_files(table.metadata, rows, table.io):
            overwrite.append_data_file(file)
    path = local_path(table.metadata_location)
    metadata = json.loads(path.read_text())
    metadata["snapshots"][-1]["summary"]["operation"] = "replace"
    path.write_text(json.dumps(metadata))
    table.refresh()


def rebuild(folder: Path, rows: pa.Table) -> None:
    write_deltalake(folder, rows, mode="overwrite", schema_mode="overwrite")


def assert_adds_up_to_the_delta_table(laketail: ModuleType, folder: Path) -> None:
    wanted = multiset(rows_of(DeltaTable(folder).to_pyarrow_table()))
    assert replayed(rows_of(laketail.open(folder).changes(key="id"))) == wanted


def test_a_diff_to_a_branch_that_predates_a_column(laketail: ModuleType, lake: Lake) -> None:
    table = create(lake, pa.table({"id": [1, 2]}))
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "before").commit()
    with table.update_schema() as update:
        update.union_by_name(PAIRS.schema)
    table.overwrite(pa.table({"id": [1, 2, 3], "v": ["x", None, "z"]}))
    diff = laketail.open(table.metadata_location).diff("main", "before", key="id")
    assert [(row["_change_type"], row["id"], row["v"]) for row in rows_of(diff)] == [
        ("UPDATE_BEFORE", 1, "x"),
        ("UPDATE_AFTER", 1, None),
        ("DELETE", 3, "z"),
    ]


def test_a_rollback_to_a_snapshot_that_has_a_dropped_column(laketail: ModuleType, lake: Lake) -> None:
    table = create(lake, PAIRS)
    first = table.current_snapshot().snapshot_id
    table.update_schema().delete_column("v").commit()
    table.append(pa.table({"id": [3]}))
    table.delete("id < 3")
    last = table.current_snapshot().snapshot_id
    table.manage_snapshots().set_current_snapshot(first).commit()
    changes = laketail.open(table.metadata_location).changes(last, first, key="id")
    assert replayed(rows_of(changes), [{"id": 3, "v": None}]) == multiset(PAIRS.to_pylist())


def test_a_compaction_takes_away_what_a_later_column_finds_by_name(
    laketail: ModuleType, lake: Lake, tmp_path: Path
) -> None:
    table = imported(lake, tmp_path / "pairs.parquet")
    table.update_schema().delete_column("v").commit()
    table.append(pa.table({"id": [3]}))
    compact(table)
    table.update_schema().add_column("v", StringType()).commit()
    mapping = [{"field-id": field.field_id, "names": [field.name]} for field in table.schema().fields]
    table.transaction().set_properties(
        {"schema.name-mapping.default": json.dumps(mapping)}
    ).commit_transaction()
    changes = rows_of(laketail.open(table.metadata_location).changes(key="id"))
    assert {row["v"] for row in changes} == {"x", "y", None}
    assert replayed(changes) == multiset(rows_of(table.scan().to_arrow()))


def test_a_compaction_takes_away_what_a_renamed_column_finds_by_name(
    laketail: ModuleType, lake: Lake, tmp_path: Path
) -> None:
    table = imported(lake, tmp_path / "pairs.parquet")
    table.update_schema().delete_column("v").add_column("next_v", StringType()).commit()
    table.append(pa.table({"id": [3], "next_v": ["z"]}))
    compact(table)
    table.update_schema().rename_column("next_v", "v").commit()
    changes = rows_of(laketail.open(table.metadata_location).changes(key="id"))
    assert {row["v"] for row in changes} == {"x", "y", "z", None}
    assert replayed(changes) == multiset(rows_of(table.scan().to_arrow()))


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_compaction_needs_no_old_file_unless_a_name_is_new(
    laketail: ModuleType, lake: Lake, tmp_path: Path, has_expired: bool
) -> None:
    file = tmp_path / "pairs.parquet"
    table = imported(lake, file)
    start = table.current_snapshot().snapshot_id
    compact(table)
    table.update_schema().delete_column("v").commit()
    table.append(pa.table({"id": [3]}))
    if has_expired:
        expire(table, start)
    file.unlink()
    changes = rows_of(laketail.open(table.metadata_location).changes(start, key="id"))
    assert [(row["_change_type"], row["id"]) for row in changes] == [("INSERT", 3)]


def test_a_delta_column_that_comes_back_is_empty(laketail: ModuleType, tmp_path: Path) -> None:
    write_deltalake(tmp_path, PAIRS)
    rebuild(tmp_path, PAIRS.select(["id"]))
    write_deltalake(tmp_path, pa.table({"id": [3], "v": ["z"]}), mode="append", schema_mode="merge")
    assert_adds_up_to_the_delta_table(laketail, tmp_path)
    assert laketail.open(tmp_path).changes(0).schema_changes == ["dropped v", "added v (string)"]
    assert laketail.open(tmp_path).changes(2).schema_changes == []


@pytest.mark.parametrize("values", [[1, 1.0, "1.0"], ["x", 1, "1"], [1.5, 2, 2.0]], ids=str)
def test_changes_of_type_add_up(laketail: ModuleType, tmp_path: Path, values: list[object]) -> None:
    for value in values:
        rebuild(tmp_path, pa.table({"id": [1], "v": [value]}))
    assert_adds_up_to_the_delta_table(laketail, tmp_path)
