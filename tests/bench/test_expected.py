"""The check of a contestant's events notices each way in which they can be wrong."""

import hmac
import json
from pathlib import Path
from typing import Any

import pytest

from bench.expected import Rows, WrongEventsError, connect, hmac_sha256

ROWS = Rows(
    "SELECT range AS id, 'old' AS note, [{sku: range}] AS lines FROM range(2)",
    {"id": "BIGINT", "note": "VARCHAR", "lines": "STRUCT(sku BIGINT)[]"},
)
EVENTS = ROWS.where("id = 0").updated({"note": "NULL"}) + ROWS.where("id = 1").deleted()

OLD = {"id": 0, "note": "old", "lines": [{"sku": 0}]}
UPDATE = {"key": {"id": 0}, "op": "u", "before": OLD, "after": OLD | {"note": None}}
DELETE = {"key": {"id": 1}, "op": "d", "before": OLD | {"id": 1, "lines": [{"sku": 1}]}, "after": None}
WRONG = {
    "missing": [UPDATE],
    "repeated": [UPDATE, DELETE, DELETE],
    "other op": [UPDATE | {"op": "c"}, DELETE],
    "other key": [UPDATE | {"key": {"id": 1}}, DELETE],
    "value for null": [UPDATE | {"after": OLD}, DELETE],
    "nested value": [UPDATE | {"before": OLD | {"lines": [{"sku": 9}]}}, DELETE],
    "malformed": [UPDATE | {"before": OLD | {"id": "zero"}}, DELETE],
}


def as_file(folder: Path, events: list[Any]) -> Path:
    path = folder / "events.json"
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return path


def test_the_right_events_pass_in_any_order(tmp_path: Path) -> None:
    EVENTS.require_in_file(as_file(tmp_path, [DELETE, UPDATE]))


@pytest.mark.parametrize("fault", WRONG)
def test_wrong_events_are_refused(tmp_path: Path, fault: str) -> None:
    with pytest.raises(WrongEventsError):
        EVENTS.require_in_file(as_file(tmp_path, WRONG[fault]))


def test_the_hash_in_sql_is_an_hmac() -> None:
    [(in_sql,)] = connect().sql("SELECT " + hmac_sha256("'größe'", "secret")).fetchall()
    assert in_sql == hmac.new(b"secret", "größe".encode(), "sha256").hexdigest()
