"""What the commands that print make of chosen, excluded and masked columns."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from consumers import every_type
from consumers.decoding import spelt
from e2e.events import Row
from e2e.lake import Lake, RecordedTable, orders
from e2e.program import json_lines, only_error, run
from masks.hashes import SECRET, WITH_SECRET, hashed

NESTED = pa.Table.from_pylist(
    [
        {"id": 1, "home": {"zip": 150, "geo": {"x": 1, "y": 2}}, "items": [{"sku": "a", "pin": 7}, None]},
        {"id": 2, "home": {"zip": None, "geo": None}, "items": []},
        {"id": 3, "home": None, "items": None},
    ]
)


@pytest.fixture(scope="module")
def nested(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("nested")
    write_deltalake(folder, NESTED)
    return folder


@pytest.fixture(scope="module")
def shop(tmp_path_factory: pytest.TempPathFactory) -> Iterator[RecordedTable]:
    lake = Lake(tmp_path_factory.mktemp("shop") / "lake")
    with closing(lake.catalog):
        table = lake.create()
        table.append(orders([1, 2]))
        yield table


def test_a_hash_is_the_hmac_of_the_printed_value(lake: Lake) -> None:
    table = lake.create(every_type.SCHEMA)
    table.iceberg.append(pa.Table.from_pylist(every_type.ROWS, table.iceberg.schema().as_arrow()))
    masks = [word for name in every_type.ROWS[0] for word in ("--mask", f"{name}=hash")]

    def printed(row: Row) -> Row:
        labels = row["labels"] if row["labels"] is None else list(map(list, row["labels"].items()))
        return {**spelt(row), "labels": labels}

    assert json_lines("scan", *table.in_catalog, *masks, *WITH_SECRET) == [
        {name: hashed(value) for name, value in printed(row).items()} for row in every_type.ROWS
    ]


@pytest.mark.parametrize(
    ("flags", "first", "second"),
    [
        (["--columns", "home.geo.y,home.zip"], {"zip": 150, "geo": {"y": 2}}, {"zip": None, "geo": None}),
        (["--columns", "home,home.zip", "--exclude-columns", "home.geo"], {"zip": 150}, {"zip": None}),
        (["--exclude-columns", "home.geo.x,home.geo.y"], {"zip": 150}, {"zip": None}),
        (
            ["--mask", "home.zip=hash,home.geo=null"],
            {"zip": hashed(150), "geo": None},
            {"zip": None, "geo": None},
        ),
        (["--mask", "home.zip=null,home.geo=null"], {"zip": None, "geo": None}, {"zip": None, "geo": None}),
        (
            ["--mask", "home=hash", "--exclude-columns", "home.geo"],
            hashed({"zip": 150}),
            hashed({"zip": None}),
        ),
        (["--mask", "home.geo=hash", "--exclude-columns", "home.geo"], {"zip": 150}, {"zip": None}),
    ],
)
def test_paths_reach_into_structs(nested: Path, flags: list[str], first: object, second: object) -> None:
    rows = json_lines("scan", nested, *flags, *WITH_SECRET)
    assert [row["home"] for row in rows] == [first, second, None]


def test_paths_pass_through_lists_and_maps(nested: Path, tmp_path: Path) -> None:
    rows = json_lines(
        "scan", nested, "--exclude-columns", "items.sku", "--mask", "items.pin=hash", *WITH_SECRET
    )
    assert [row["items"] for row in rows] == [[{"pin": hashed(7)}, None], [], None]

    entries = pa.map_(pa.string(), pa.struct({"pin": pa.int64(), "uses": pa.int64()}))
    write_deltalake(tmp_path, pa.table({"cards": pa.array([[("a", {"pin": 7, "uses": 1})]], entries)}))
    assert json_lines("scan", tmp_path, "--mask", "cards.pin=null") == [
        {"cards": {"a": {"pin": None, "uses": 1}}}
    ]


def test_only_a_hashed_column_still_makes_a_change(table: RecordedTable) -> None:
    table.append(orders([1]))
    start = table.head.commit
    table.overwrite(orders([1], "shipped"))

    def updates(*flags: str) -> list[tuple[str, str]]:
        events = json_lines("diff", *table.in_catalog, "--from", start, *flags, *WITH_SECRET)
        return [(event["before"]["status"], event["after"]["status"]) for event in events]

    assert updates("--mask", "status=hash") == [(hashed("placed"), hashed("shipped"))]
    assert updates("--mask", "status=null") == updates("--exclude-columns", "status") == []


def test_files_that_are_large_enough_to_be_read_side_by_side(table: RecordedTable) -> None:
    table.append(orders(range(3000)))
    table.append(orders(range(3000, 6000)))
    start = table.head.commit
    table.delete("id in (5, 5000)")
    flags = ["--mask", "id=hash,customer=hash,total=null", *WITH_SECRET]
    events = json_lines("diff", *table.in_catalog, "--from", start, *flags)
    assert [event["before"] for event in events] == [
        {"id": hashed(n), "customer": hashed(f"customer {n % 7}"), "status": "placed", "total": None}
        for n in sorted([5, 5000], key=hashed)
    ]


def test_a_filter_tests_the_stored_values(shop: RecordedTable) -> None:
    flags = ["--mask", "id=hash,status=null", "--exclude-columns", "customer,total", *WITH_SECRET]
    where = "id > 0 AND status = 'placed' AND customer = 'customer 2'"
    assert json_lines("scan", *shop.in_catalog, *flags, "--where", where) == [
        {"id": hashed(2), "status": None}
    ]


def test_change_files_and_partition_values(tmp_path: Path) -> None:
    rows = pa.table({"id": [1, 2], "shelf": ["a", "a"], "pin": [7, 8], "ssn": [5, 6], "phone": [3, 4]})
    feed = {"delta.enableChangeDataFeed": "true"}
    write_deltalake(tmp_path, rows, partition_by=["shelf"], configuration=feed)
    [old] = DeltaTable(tmp_path).file_uris()
    DeltaTable(tmp_path).update({"pin": "9"}, predicate="id = 1")
    # Only the change files can tell now.
    Path(old).unlink()
    flags = ["--key", "id", "--mask", "shelf=hash,pin=hash,phone=null", "--exclude-columns", "ssn"]
    [event] = json_lines("changes", tmp_path, "--from", "0", *flags, *WITH_SECRET)
    same = {"id": 1, "shelf": hashed("a"), "phone": None}
    assert (event["before"], event["after"]) == ({**same, "pin": hashed(7)}, {**same, "pin": hashed(9)})


def test_a_rebuild_keeps_the_old_rows_hashes(tmp_path: Path) -> None:
    write_deltalake(tmp_path, pa.table({"id": [1, 2], "pin": [7, 8]}))
    rebuilt = pa.table({"id": [1, 2], "PIN": ["7", "08"]})
    write_deltalake(tmp_path, rebuilt, mode="overwrite", schema_mode="overwrite")
    events = json_lines("changes", tmp_path, "--key", "id", "--mask", "pin=hash", *WITH_SECRET)
    assert [list(event["after"].values()) for event in events] == [
        [1, hashed(7)],
        [2, hashed(8)],
        [2, hashed("08")],
    ]
    assert events[-1]["before"] == {"id": 2, "PIN": hashed(8)}


def test_a_struct_that_becomes_text_is_refused(tmp_path: Path) -> None:
    write_deltalake(tmp_path, NESTED)
    rebuilt = pa.table({"id": [1], "home": [json.dumps({"zip": 150})]})
    write_deltalake(tmp_path, rebuilt, mode="overwrite", schema_mode="overwrite")
    failed = run("scan", tmp_path, "--exclude-columns", "home.zip", status=2)
    assert "Name the whole column" in only_error(failed)
    assert json_lines("scan", tmp_path, "--exclude-columns", "home.zip,home") == [{"id": 1}]


@pytest.mark.parametrize("secret", [SECRET, f"{SECRET}\n", f"\ufeff{SECRET}\r\n"])
def test_variables_give_them_too(shop: RecordedTable, secret: str) -> None:
    variables = {"MASK": "id=hash, status=null", "EXCLUDE_COLUMNS": "customer,total", "MASK_SECRET": secret}
    done = run("scan", *shop.in_catalog, env={f"LAKETAIL_{name}": text for name, text in variables.items()})
    assert json.loads(done.stdout.splitlines()[0]) == {"id": hashed(1), "status": None}


def test_the_schema_needs_no_secret(shop: RecordedTable) -> None:
    columns = json_lines(
        "schema", *shop.in_catalog, "--mask", "id=hash,total=null", "--exclude-columns", "status"
    )
    assert [(column["name"], column["type"]) for column in columns] == [
        ("id", "string"),
        ("customer", "string"),
        ("total", "decimal(10,2)"),
    ]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--mask", "custmer=null"], 'no column "custmer". The nearest is "customer". See --mask'),
        (["--exclude-columns", "status.code"], 'no column "status.code"'),
        (["--mask", "customer"], "write COLUMN=hash or COLUMN=null"),
        (["--mask", "customer=md5"], "write COLUMN=hash or COLUMN=null"),
        (["--mask", "customer=hash"], "--mask-secret"),
        (["--mask", "customer=hash", "--mask-secret", ""], "--mask-secret"),
        (["--mask", "id=null"], "Hash it instead"),
        (["--exclude-columns", "id"], "Hash it instead"),
        (["--exclude-columns", "id,customer,status,total"], "every column is excluded"),
        (["--where", "lower(status) = 'eu'"], "functions and casts are not supported"),
    ],
)
def test_a_mistake_is_explained(shop: RecordedTable, flags: list[str], said: str) -> None:
    failed = run("scan", *shop.in_catalog, *flags, status=2)
    assert said in only_error(failed)
    assert not failed.stdout


@pytest.mark.parametrize("time", ["yesterday", "last week", "2h", "03/01/2024"])
def test_a_time_in_another_form_gets_the_forms_that_work(
    shop: RecordedTable, nested: Path, time: str
) -> None:
    for table in shop.in_catalog, [nested]:
        error = only_error(run("scan", *table, "--at", time, status=2))
        assert "'2h ago'" in error
        assert "main" not in error
