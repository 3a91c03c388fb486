"""Questions about a table's past, which need no Kafka. Their times include starting up and printing."""

from pathlib import Path

from bench import expected, tables, usage
from bench.arena import Arena
from bench.tables import Table
from bench.usage import Figures
from stack import binary

ONE_PARTITION = "one partition"


def scan_all(arena: Arena, table: Table) -> Figures:
    return _scan(arena, table, None)


def scan_one_partition(arena: Arena, table: Table) -> Figures:
    width = table.rows // tables.PARTITIONS
    low = width * (tables.PARTITIONS // 2)
    return _scan(arena, table, f"id >= {low} AND id < {low + width}")


def audit(arena: Arena) -> Figures:
    """Of a row that the middle commit adds."""
    key = tables.ROWS_PER_SMALL_COMMIT * tables.SMALL_COMMITS // 2
    lines = arena.scratch / "audit.json"
    figures = _time(lines, "audit", tables.APPENDS.folder, "--key", "id", "--id", str(key))
    arena.check_file(lines, expected.loaded(tables.SAMPLE).where(f"id = {key}").added("c").without_keys())
    return figures


def _scan(arena: Arena, table: Table, where: str | None) -> Figures:
    lines = arena.scratch / "rows.json"
    options = ["--where", where] if where else []
    figures = _time(lines, "scan", table.folder, "--at", str(table.snapshot(1)), *options)
    if arena.checks:
        expected.loaded(table).where(where or "true").require_in_file(lines)
    lines.unlink()
    return figures


def _time(lines: Path, *args: str | Path) -> Figures:
    return usage.of_command([binary.path(), *args], lines)
