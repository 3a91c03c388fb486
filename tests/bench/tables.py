"""The benchmark's tables, and where the cache keeps them."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from deltalake import DeltaTable
from pyiceberg.table import StaticTable

from bench import merge, orders
from stack import cache, spark

# Raise it when a change makes any table's contents differ.
LAYOUT_VERSION = 1

DEFAULT_ROWS = 5_000_000
SAMPLE_ROWS = 20_000
ROWS_PER_SMALL_COMMIT = 10
SMALL_COMMITS = 1_000
CROWDED_SNAPSHOTS = 5_000
CROWDED_FILES = 100_000
CROWDED_STEPS_OF_EACH_KIND = 20
QUIET_TABLES = 500
PARTITIONS = 100

_FOLDER_VARIABLE = "LAKETAIL_BENCH_TABLES"


def keep_in(folder: Path) -> None:
    """Through the environment, so that the peers' processes find the tables too."""
    os.environ[_FOLDER_VARIABLE] = str(folder.resolve())


def warehouse() -> Path:
    return Path(os.environ.get(_FOLDER_VARIABLE) or cache.root()) / f"bench-{LAYOUT_VERSION}"


@dataclass(frozen=True)
class Table:
    name: str
    rows: int

    @property
    def folder(self) -> Path:
        return warehouse() / f"rows_{self.rows}" / "bench" / self.name

    @property
    def is_delta(self) -> bool:
        return self.name.startswith("delta-")

    @property
    def columns(self) -> dict[str, str]:
        """In DuckDB's types."""
        return merge.COLUMNS if self.name == "merge" else orders.COLUMNS

    @property
    def in_spark(self) -> str:
        if self.is_delta:
            return f"delta.`{self.folder}`"
        return ".".join([spark.CATALOG, *self.folder.relative_to(warehouse()).parts])

    def metadata(self, version: int) -> Path:
        """Version N holds the first N commits."""
        return self.folder / f"metadata/v{version}.metadata.json"

    def snapshot(self, version: int) -> int:
        """The id of the Nth commit. Delta counts from 0."""
        if self.is_delta:
            return version - 1
        return int(json.loads(self.metadata(version).read_text())["current-snapshot-id"])

    def data_files(self, version: int) -> list[str]:
        if self.is_delta:
            return sorted(DeltaTable(self.folder, version=self.snapshot(version)).file_uris())
        scan = StaticTable.from_metadata(str(self.metadata(version))).scan()
        return sorted(task.file.file_path for task in scan.plan_files())


def partitioned(rows: int) -> Table:
    """PARTITIONS equal ranges of ids. Sized so that at the default `rows` a scan takes about a second."""
    return Table("partitioned", rows * 2 // 5)


def merged(rows: int) -> Table:
    """With four times the columns, a fifth of the rows make about as many values."""
    return Table("merge", rows // 5)


# The rows that the three tables below take theirs from.
SAMPLE = Table("orders", SAMPLE_ROWS)
# One small commit to start from, then SMALL_COMMITS more.
APPENDS = Table("appends", SAMPLE_ROWS)
# CROWDED_SNAPSHOTS commits, one small append to start from, then appends, then position deletes.
CROWDED = Table("crowded", SAMPLE_ROWS)
# A folder of QUIET_TABLES tables with one small commit each.
QUIET = Table("quiet", SAMPLE_ROWS)
