"""Plays recorded table histories into ClickHouse's engine, and compares every value with the recorded rows.

A case has the rows after each stage, spelt as in events. One that ClickHouse cannot take is counted apart.
"""

import argparse
import base64
import json
import re
import struct
import sys
import tempfile
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa

from e2e import program
from e2e.json_values import to_json_value
from mirror.databases import InClickHouse
from stack import cases, clickhouse_front

_FAR_YEAR = re.compile(r'"[-+]\d{4,}-\d\d-\d\d')
# Python's dates begin at the year 1, and the calendar repeats after this many days.
_DAYS_OF_400_YEARS = 146_097


def is_same(found: Any, wanted: Any) -> bool:
    """`found` is an Arrow scalar. ClickHouse's types do not tell text, bytes and variants apart."""
    kind = found.type
    if not found.is_valid:
        return wanted is None
    if pa.types.is_map(kind):
        pairs = list(wanted.items()) if isinstance(wanted, dict) else wanted or []
        are_same = [
            any(is_same(e[0], key) and is_same(e[1], item) for e in found.values) for key, item in pairs
        ]
        return len(found.values) == len(pairs) and all(are_same)
    if pa.types.is_list(kind):
        return len(found) == len(wanted or []) and all(map(is_same, found, wanted or []))
    if pa.types.is_struct(kind):
        return set(found) == set(wanted or ()) and all(is_same(found[name], wanted[name]) for name in wanted)
    if pa.types.is_binary(kind):
        content = found.as_py()
        return wanted in (
            content.decode(errors="replace"),
            base64.b64encode(content).decode(),
        ) or _is_json_of(content, wanted)
    if pa.types.is_date(kind):
        return bool(_day(found.value) == wanted)
    if pa.types.is_timestamp(kind):
        return bool(_moment(found.value, 9 if kind.unit == "ns" else 6) == (wanted or "").removesuffix("Z"))
    if pa.types.is_time(kind):
        return bool(found.as_py().isoformat("microseconds") == wanted)
    if pa.types.is_float32(kind) and isinstance(wanted, int | float):
        return struct.pack("f", found.as_py()) == struct.pack("f", wanted)
    return bool((str(found.as_py()) if kind == pa.uuid() else to_json_value(found.as_py())) == wanted)


def _is_json_of(content: bytes, wanted: Any) -> bool:
    try:
        return bool(json.loads(content) == wanted)
    except ValueError:
        return False


def _day(days: int) -> str:
    cycles, rest = divmod(days, _DAYS_OF_400_YEARS)
    day = date(1970, 1, 1) + timedelta(rest)
    return f"{day.year + 400 * cycles:04}-{day:%m-%d}"


def _moment(ticks: int, digits: int) -> str:
    seconds, fraction = divmod(ticks, 10**digits)
    days, rest = divmod(seconds, 86_400)
    return f"{_day(days)}T{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}.{fraction:0{digits}}"


def compare(found: pa.Table, wanted: list[dict[str, Any]], key: list[str]) -> None:
    assert len(found) == len(wanted), f"{len(found)} rows, wanted {len(wanted)}"
    left = list(wanted)
    for row in found.to_struct_array() if wanted else []:
        names = [name for name in key if name in row] or list(row)
        match = next(
            (other for other in left if all(is_same(row[name], other[name]) for name in names)), None
        )
        assert match is not None, f"no row has the key of {row}"
        assert is_same(row, match), f"{row}, wanted {match}"
        left.remove(match)


def obstacle(case: cases.Case) -> str | None:
    """Why it is not played."""
    steps = [step for stage in case["stages"] for step in stage["steps"]]
    if not case["key"] or any("." in name for name in case["key"]):
        return "with no key of whole columns"
    if cases.changes_its_key(case) or case.get("start", "empty") not in ("empty", "load"):
        return "with a key that changes, or a later start"
    sides = [stage.get("rows") or [] for stage in case["stages"]] + [step["added"] for step in steps]
    for rows in sides:
        keys = [[row[name] for name in case["key"]] for row in rows if set(case["key"]) <= set(row)]
        if len(set(map(json.dumps, keys))) < len(keys) or any(None in key for key in keys):
            return "with a repeated or null key"
    return None


def play(case: cases.Case, database: InClickHouse, scratch: Path) -> str:
    table = scratch / f"db_{uuid4().hex[:8]}" / "history"
    command: list[str | Path] = ["run", table, "--once", "--into", database.url, *cases.arguments(case)]
    for stage in cases.stages(case, table):
        if _FAR_YEAR.search(json.dumps([stage.get("rows")])):
            assert "a year outside" in program.run(*command, status=3).stderr
            return "stopped at a year that ClickHouse cannot hold"
        program.run(*command, status=stage.get("exit", 0))
        if stage.get("rows") is not None and not stage.get("exit"):
            copy = database.copy_of(f"{table.parent.name}.history")
            compare(
                database.front.table(f"SELECT * EXCEPT (_version, _deleted) FROM {copy} FINAL"),
                stage["rows"],
                case["key"],
            )
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m mirror.histories", description=__doc__)
    parser.add_argument("cases", type=Path, help="the folder of cases")
    outcomes: Counter[str] = Counter()
    with clickhouse_front.start() as front, tempfile.TemporaryDirectory() as scratch:
        for case in cases.read_all(parser.parse_args().cases):
            try:
                outcomes[obstacle(case) or play(case, InClickHouse(front), Path(scratch))] += 1
            except AssertionError as failure:
                print(f"FAIL {case['file'].name}: {str(failure)[-1000:]}", flush=True)
                outcomes["failed"] += 1
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return 1 if outcomes["failed"] or not outcomes["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
