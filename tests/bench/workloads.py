"""The workloads that run to an end: a table, the commits to send, and who competes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench import expected, orders, tables
from bench.expected import Events
from bench.tables import Table

JOINS = ("sort join", "hash join")
_MASK_SECRET = "the-secret-of-the-benchmarks-hashes"


@dataclass(frozen=True)
class Workload:
    table: Table
    events_of: Callable[[Table], Events]
    spark_methods: tuple[str, ...] = ()
    options: tuple[str, ...] = ("--key", "id")
    format: str = "json"
    is_joined_by_duckdb: bool = False
    """DuckDB makes no Kafka records, so `laketail changes` runs too."""
    is_load: bool = False
    """A load sends the table's first commit. Every other workload sends all that follows it."""
    is_in_release: bool = True
    """Whether the release knows its options."""

    @property
    def events(self) -> Events:
        return self.events_of(self.table)


def workloads(rows: int) -> dict[str, Workload]:
    small_update = partial(expected.updated, condition=orders.ONE_IN_A_HUNDRED)
    limited = ("--memory", "256MiB")
    view_and_joins = ("changelog view", *JOINS)
    load = partial(Workload, Table("cow", rows), _every_row, is_load=True)
    return {
        "load": load(("scan",)),
        "load-avro": load(format="avro"),
        "load-flat-json": load(format="flat-json"),
        "load-headers": load(options=("--key", "id", "--headers"), is_in_release=False),
        "load-hashed": Workload(
            Table("cow", rows),
            partial(expected.loaded_with_hash, column="note", secret=_MASK_SECRET),
            options=("--key", "id", "--mask", "note=hash", "--mask-secret", _MASK_SECRET),
            is_load=True,
            is_in_release=False,
        ),
        "cow": Workload(Table("cow", rows), small_update, view_and_joins, is_joined_by_duckdb=True),
        "merge": Workload(tables.merged(rows), expected.merged, view_and_joins, is_joined_by_duckdb=True),
        "dv": Workload(Table("dv", rows), small_update, JOINS),
        "delta-load": Workload(Table("delta-load", rows), _every_row, is_load=True),
        "delta-cow": Workload(Table("delta-cow", rows), small_update),
        "delta-dv": Workload(Table("delta-dv", rows), small_update),
        "pos": Workload(Table("pos", rows), small_update, JOINS),
        "equality": Workload(Table("equality", rows), small_update),
        "shuffle": Workload(
            Table("shuffle", rows),
            partial(expected.updated, condition=orders.EVERY_OTHER),
            JOINS,
            ("--key", "id", *limited),
        ),
        "shuffle-no-key": Workload(
            Table("shuffle", rows),
            partial(expected.updated_without_key, condition=orders.EVERY_OTHER),
            ("signed count",),
            limited,
        ),
        "cow-10x": Workload(Table("cow", 10 * rows), small_update, options=("--key", "id", *limited)),
        "catch-up": Workload(tables.APPENDS, lambda _: small_commits("c", 1, tables.SMALL_COMMITS)),
    }


def small_commits(op: str, first: int, count: int) -> Events:
    """The events of appends that each add the sample's next few rows."""
    low, high = (tables.ROWS_PER_SMALL_COMMIT * commit for commit in (first, first + count))
    return expected.loaded(tables.SAMPLE).where(f"id >= {low} AND id < {high}").added(op)


def _every_row(table: Table) -> Events:
    return expected.loaded(table).added("r")
