"""Shapes that strain memory: a Delta table of two files is loaded, has one rewritten, and is verified."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.arena import Arena
from bench.contestants import Parts
from bench.expected import Events, Rows
from bench.shapes import delta_writer, peers
from bench.shapes.replay import replay
from bench.shapes.shape import MEMORY, Shape, output, run_laketail
from delta.handmade import Handmade, remove

PARTS = LOAD, UPDATE, VERIFY = "load", "update", "verify"

_UPDATED = "id % 128 = 0"
_TOPIC_SETTINGS = {"max.message.bytes": "30000000"}
_OLD_FILE, _KEPT_FILE, _NEW_FILE = "old.parquet", "kept.parquet", "new.parquet"


@dataclass(frozen=True)
class Rewrite(Shape):
    rows_per_file: int
    formulas: Mapping[str, str]
    """The columns after `id`, in DuckDB's SQL. The update changes the first."""
    column_type: str
    new_value: str
    added_columns: Sequence[str] = ()
    """Doubles that the table has and its files have not."""
    parquet_options: Mapping[str, object] = field(default_factory=dict)
    peer = "DuckDB"

    def write(self, folder: Path) -> None:
        log = Handmade(folder)
        first, second = self._rows(0, 1), self._rows(1, 2)
        log.commit(
            delta_writer.metadata(self._with_added_columns(first)),
            delta_writer.add(log, _OLD_FILE, first, **self.parquet_options),
            delta_writer.add(log, _KEPT_FILE, second, **self.parquet_options),
        )
        changed = self._changed_column
        updated = (
            f"SELECT * REPLACE (IF({_UPDATED}, {self.new_value}, {changed}) AS {changed}) FROM ({first})"
        )
        log.commit(remove(_OLD_FILE), delta_writer.add(log, _NEW_FILE, updated, **self.parquet_options))

    def measure(self, arena: Arena, folder: Path) -> Parts:
        with replay(folder) as copy, arena.single_partition_topic(_TOPIC_SETTINGS) as topic:
            pipeline = [
                str(copy.folder),
                "--key",
                "id",
                *MEMORY,
                "--brokers",
                arena.brokers,
                "--topic",
                topic,
            ]
            load = run_laketail(arena, LOAD, "run", *pipeline, "--once")
            copy.commit()
            update = run_laketail(arena, UPDATE, "run", *pipeline, "--once")
            arena.check_topic(topic, self._load_events() + self._update_events(), partitions=1)
            yield LOAD, load
            yield UPDATE, update
            yield VERIFY, run_laketail(arena, VERIFY, "verify", *pipeline)

    def measure_peer(self, arena: Arena, folder: Path) -> Parts:
        """The update goes first, since it is the load that DuckDB may give up on."""

        def read(*names: str) -> str:
            return self._with_added_columns(f"FROM read_parquet({[str(folder / name) for name in names]})")

        join = f"""
            SELECT 'u' AS op, before, after
            FROM ({read(_OLD_FILE)}) before FULL JOIN ({read(_NEW_FILE)}) after ON before.id = after.id
            WHERE before IS DISTINCT FROM after"""
        scan = f"SELECT 'r' AS op, after FROM ({read(_OLD_FILE, _KEPT_FILE)}) after"
        for name, query, events in ((UPDATE, join, self._update_events()), (LOAD, scan, self._load_events())):
            figures = peers.duckdb(arena, name, [query])
            arena.check_file(output(arena), events.without_keys())
            yield name, figures

    @property
    def _changed_column(self) -> str:
        return next(iter(self.formulas))

    def _rows(self, first_file: int, end_file: int) -> str:
        columns = ", ".join(f"{formula} AS {name}" for name, formula in self.formulas.items())
        ids = f"range({first_file * self.rows_per_file}, {end_file * self.rows_per_file}) ids(id)"
        return f"SELECT id, {columns} FROM {ids}"

    def _with_added_columns(self, query: str) -> str:
        nulls = "".join(f", NULL::DOUBLE AS {name}" for name in self.added_columns)
        return f"SELECT *{nulls} FROM ({query})"

    def _compared(self, query: str) -> Rows:
        """The key, the changed column and the last columns. To compare a thousand would take minutes."""
        columns = {"id": "BIGINT"}
        columns |= dict.fromkeys([self._changed_column, list(self.formulas)[-1]], self.column_type)
        columns |= dict.fromkeys(self.added_columns[-1:], "DOUBLE")
        return Rows(self._with_added_columns(query), columns)

    def _load_events(self) -> Events:
        return self._compared(self._rows(0, 2)).added("r")

    def _update_events(self) -> Events:
        return (
            self._compared(self._rows(0, 1)).where(_UPDATED).updated({self._changed_column: self.new_value})
        )


def wide(values_per_file: int, columns: int) -> Rewrite:
    """Columns of doubles, in pyarrow's default pages and dictionaries."""
    formulas = {f"f{number}": f"(hash(id + {number}) % 10000000) / 100" for number in range(columns)}
    return Rewrite(values_per_file // columns, formulas, "DOUBLE", "-1")


def skewed(tiny_rows: int, documents: int) -> Rewrite:
    """A run of 100 kB documents in the middle of each file's tiny rows."""
    rows = tiny_rows + documents
    is_document = f"id % {rows} BETWEEN {tiny_rows // 2} AND {tiny_rows // 2 + documents - 1}"
    formulas = {"doc": f"IF({is_document}, {_document(100_000)}, '{{}}')"}
    return Rewrite(rows, formulas, "VARCHAR", "'new'", parquet_options={"write_batch_size": 16})


def documents(size: int) -> Rewrite:
    """Fifty large documents a file, one to a page."""
    options = {"write_batch_size": 1, "use_dictionary": False, "write_statistics": False}
    return Rewrite(50, {"doc": _document(size)}, "VARCHAR", "'new'", parquet_options=options)


def added_columns(rows_per_file: int, columns: int) -> Rewrite:
    """Files written before most of the table's columns were added."""
    names = [f"feature_{number:04}_last_30d" for number in range(columns)]
    return Rewrite(rows_per_file, {"v": "id"}, "BIGINT", "-1", names)


def _document(size: int) -> str:
    """Text of about `size` bytes that differs from row to row, and has quotes to escape."""
    item = """printf('{"sku":"A-%07d","qty":1,"note":"lorem ipsum"},', id)"""
    return f"repeat({item}, {size} // length({item}))"
