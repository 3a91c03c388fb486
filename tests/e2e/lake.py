"""Tables that PyIceberg writes to a SQLite catalog, with the state that each commit left."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, Table
from pyiceberg.types import DecimalType, LongType, NestedField, StringType

from e2e.events import Row
from e2e.json_values import to_json_value
from e2e.model import EMPTY, State

_ORDER_FIELDS = (
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "customer", StringType()),
    NestedField(3, "status", StringType()),
    NestedField(4, "total", DecimalType(10, 2)),
)
ORDERS = Schema(*_ORDER_FIELDS, identifier_field_ids=[1])
ORDERS_WITHOUT_KEY = Schema(*_ORDER_FIELDS)


def orders(ids: Iterable[int], status: str = "placed") -> list[Row]:
    return [
        {"id": n, "customer": f"customer {n % 7}", "status": status, "total": Decimal(n * 130).scaleb(-2)}
        for n in ids
    ]


def local_path(location: str) -> Path:
    return Path(location.removeprefix("file://"))


class Recorded(ABC):
    """A table of either format, with the state that each write left."""

    states: list[State]

    @property
    def head(self) -> State:
        return self.states[-1]

    @abstractmethod
    def append(self, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def upsert(self, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def delete(self, where: str) -> None: ...

    def write_mixed_history(self) -> None:
        """Five commits of orders: two appends, updates beside an insert, a delete, another append."""
        self.append(orders(range(1, 11)))
        self.append(orders(range(11, 21)))
        self.upsert(orders([2, 12, 21], "shipped"))
        self.delete("id in (3, 13)")
        self.append(orders([22, 23]))


class RecordedTable(Recorded):
    """Each write is one commit. `states` holds the empty state, then what PyIceberg read after each write."""

    def __init__(self, iceberg: Table, catalog_uri: str) -> None:
        self.iceberg = iceberg
        self.name = ".".join(iceberg.name())
        self.folder = local_path(iceberg.location())
        self.in_catalog = [self.name, "--catalog", catalog_uri]
        self.states = [EMPTY]

    def append(self, rows: Sequence[Row]) -> None:
        self.iceberg.append(self._arrow(rows))
        self._record()

    def append_many(self, rows: int) -> None:
        """Orders with nothing but an id, and too many to record."""
        columns = dict.fromkeys(ORDERS.column_names, pa.nulls(rows)) | {"id": pa.array(range(rows))}
        self.iceberg.append(pa.table(columns, schema=self.iceberg.schema().as_arrow()))

    def upsert(self, rows: Sequence[Row]) -> None:
        self.iceberg.upsert(self._arrow(rows), join_cols=["id"])
        self._record()

    def overwrite(self, rows: Sequence[Row]) -> None:
        self.iceberg.overwrite(self._arrow(rows))
        self._record()

    def delete(self, where: str) -> None:
        self.iceberg.delete(where)
        self._record()

    def _arrow(self, rows: Sequence[Row]) -> pa.Table:
        return pa.Table.from_pylist(rows, schema=self.iceberg.schema().as_arrow())

    def _record(self) -> None:
        known = self.head.rows_by_file
        rows_by_file = {
            task.file.file_path: known.get(task.file.file_path) or self._read(task)
            for task in self.iceberg.scan().plan_files()
        }
        self.states.append(State(str(self.iceberg.metadata.current_snapshot_id), rows_by_file))

    def _read(self, task: FileScanTask) -> list[Row]:
        scan = ArrowScan(self.iceberg.metadata, self.iceberg.io, self.iceberg.schema(), AlwaysTrue())
        rows = scan.to_table([task]).to_pylist()
        return [{column: to_json_value(value) for column, value in row.items()} for row in rows]


class Lake:
    """A catalog with one namespace, whose random name keeps default topic names apart between tests."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.uri = f"sqlite:///{folder / 'catalog.db'}"
        self.namespace = f"sales_{uuid.uuid4().hex[:12]}"
        self.catalog = SqlCatalog("lake", uri=self.uri, warehouse=f"file://{folder}")
        self.catalog.create_namespace(self.namespace)

    def create(self, schema: Schema = ORDERS, format_version: int = 2, name: str = "orders") -> RecordedTable:
        properties = {"format-version": str(format_version)}
        table = self.catalog.create_table(f"{self.namespace}.{name}", schema, properties=properties)
        return RecordedTable(table, self.uri)


def let_readers_pause(catalog: SqlCatalog) -> None:
    """Without WAL mode, a worker that is paused while it reads the catalog keeps every commit out."""
    with catalog.engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")


def with_rows(lake: Lake, *names: str) -> list[RecordedTable]:
    tables = [lake.create(name=name) for name in names]
    for table in tables:
        table.append(orders(range(10)))
    return tables
