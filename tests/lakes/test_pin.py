"""`--pin` keeps a tag on the checkpoint's snapshot, and disturbs no writer."""

from collections.abc import Sequence
from dataclasses import replace

import pytest
from pyiceberg.exceptions import CommitFailedException

from e2e import model
from e2e.events import Row, assert_same_events
from e2e.fixtures import OpenPipeline
from e2e.lake import RecordedTable, orders
from e2e.program import only_error
from lakes.expiry import expire_all
from lakes.following import assert_ends_exact, catch_up, load, load_then
from lakes.rules import loads_a_table
from lakes.warehouse import Warehouse, unique
from stack.http_proxy import Forward, HttpProxy, Request, Response
from stack.minio import Minio
from stack.waiting import wait_for


@pytest.fixture(params=["rest", "postgresql", "sqlite"])
def writable(request: pytest.FixtureRequest, minio: Minio) -> Warehouse:
    """In a SQL catalog laketail writes the metadata file itself, so it needs keys that may."""
    catalog = request.getfixturevalue(request.param)
    keys = {key: value for key, value in catalog.properties.items() if key != "s3.session-token"}
    return replace(catalog, properties=keys | minio.properties)


def tags(table: RecordedTable) -> dict[str, str]:
    refs = table.iceberg.refresh().refs()
    return {name: str(ref.snapshot_id) for name, ref in refs.items() if ref.snapshot_ref_type == "tag"}


def append_beside_the_pin(table: RecordedTable, rows: Sequence[Row]) -> None:
    def committed() -> bool:
        table.iceberg.refresh()
        try:
            table.append(rows)
        except CommitFailedException:
            return False
        return True

    wait_for("a commit to win", committed)


def overwrite_twice_and_expire(table: RecordedTable) -> set[str]:
    table.iceberg.refresh()
    table.overwrite(orders(range(1, 8), "paid"))
    table.overwrite(orders(range(3, 13), "shipped"))
    return expire_all(table.iceberg)


def test_expiry_loses_the_history_without_it(rest: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = rest.create()
    table.append(orders(range(1, 11)))
    pipeline = open_pipeline(rest.source(table), table.name)
    pipeline.once()
    assert tags(table) == {}
    assert overwrite_twice_and_expire(table) >= table.states[1].rows_by_file.keys()
    assert table.name in only_error(pipeline.once(status=3))
    assert_same_events(pipeline.events(), load_then(table.states[1]))


def test_expiry_spares_the_checkpoint(writable: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = writable.create()
    table.append(orders(range(1, 11)))
    pipeline = open_pipeline(writable.source(table), table.name)
    pipeline.once("--pin")
    assert tags(table) == {f"laketail.{table.name}": table.head.commit}

    assert overwrite_twice_and_expire(table) >= table.states[2].rows_by_file.keys()
    pipeline.once("--pin")
    assert_same_events(pipeline.events(), load_then(table.states[1], ("gap", table.head)))
    assert tags(table) == {f"laketail.{table.name}": table.head.commit}
    assert expire_all(table.iceberg) >= table.states[1].rows_by_file.keys()


def test_no_commit_of_a_writer_is_lost(writable: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = writable.create()
    pipeline = open_pipeline(writable.source(table), table.name)
    worker = load(pipeline, table, "--pin", "--pin-interval", "1ms")
    pinned = set()
    for number in range(11, 26):
        append_beside_the_pin(table, orders([number]))
        pinned |= set(tags(table).values())
    assert_ends_exact(worker, pipeline, table)
    assert len(pinned) > 1, "the tag never moved while the writer wrote"
    assert sorted(table.iceberg.refresh().scan().to_arrow()["id"].to_pylist()) == list(range(1, 26))
    assert [str(each.snapshot_id) for each in table.iceberg.history()] == [
        each.commit for each in table.states[1:]
    ]


def test_a_commit_just_before_the_tags_is_kept(
    proxied: Warehouse, catalog_proxy: HttpProxy, open_pipeline: OpenPipeline
) -> None:
    def overtaken(request: Request, forward: Forward) -> Response:
        if request.method == "POST" and len(table.states) == 2:
            table.append(orders([2]))
        return forward(request)

    table = proxied.create()
    table.append(orders([1]))
    catalog_proxy.rule = overtaken
    pipeline = open_pipeline(proxied.source(table), table.name)
    pipeline.once("--pin")
    assert len(table.states) == 3
    pipeline.once("--pin")
    assert_same_events(pipeline.events(), model.load_then_changes(table.states[1:]))
    assert tags(table) == {f"laketail.{table.name}": table.head.commit}


def test_it_writes_few_metadata_files(writable: Warehouse, open_pipeline: OpenPipeline) -> None:
    table, name = writable.create(), unique("mirror")
    pipeline = open_pipeline([*writable.source(table), "--name", name], table.name, name)
    options = ["--pin", "--pin-interval", "1h"]
    worker = load(pipeline, table, *options)
    for number in range(11, 19):
        append_beside_the_pin(table, orders([number]))
        catch_up(worker, pipeline, table)
    assert_ends_exact(worker, pipeline, table)
    pipeline.once(*options)

    assert tags(table) == {f"laketail.{name}": table.head.commit}
    by_the_writer = len(table.states)
    # One when it starts and one when it ends; none for a tag that is already in place.
    assert len(table.iceberg.metadata.metadata_log) + 1 <= by_the_writer + 2


def test_the_tag_has_an_age_of_its_own(writable: Warehouse, open_pipeline: OpenPipeline) -> None:
    """Java's expiry drops a tag with none after the table's `max-ref-age-ms`."""
    table = writable.create()
    table.append(orders([1]))
    tag = f"laketail.{table.name}"
    table.iceberg.transaction().set_properties({"history.expire.max-ref-age-ms": "1"}).commit_transaction()
    table.iceberg.manage_snapshots().create_tag(int(table.head.commit), tag).commit()
    open_pipeline(writable.source(table), table.name).once("--pin")
    assert table.iceberg.refresh().refs()[tag].max_ref_age_ms >= 99 * 365 * 86_400_000


def test_the_commit_has_the_tables_own_token_and_headers(
    proxied: Warehouse, catalog_proxy: HttpProxy, open_pipeline: OpenPipeline
) -> None:
    def with_config(request: Request, forward: Forward) -> Response:
        response = forward(request)
        if not loads_a_table(request) or response.status != 200:
            return response
        reply = response.json()
        reply["config"] |= {"token": "table-token", "header.X-Lease": "7"}
        return response.with_json(reply)

    catalog_proxy.rule = with_config
    table = proxied.create()
    table.append(orders([1]))
    open_pipeline(proxied.given({"token": "own-token"}).source(table), table.name).once("--pin")
    sent = {(r.method, r.headers["authorization"], r.headers.get("x-lease")) for r in catalog_proxy.requests}
    assert sent == {("GET", "Bearer own-token", None), ("POST", "Bearer table-token", "7")}


@pytest.mark.parametrize(
    "sign",
    [{"rest.signing-name": "s3tables"}, {"warehouse": "123456789012:s3tablescatalog/lake"}, {}],
    ids=str,
)
def test_s3_tables_is_given_none(
    proxied: Warehouse, catalog_proxy: HttpProxy, open_pipeline: OpenPipeline, sign: dict[str, str]
) -> None:
    """Where no property shows the service, the name of the table's bucket does."""

    def in_a_table_bucket(request: Request, forward: Forward) -> Response:
        response = forward(request)
        if sign or not loads_a_table(request):
            return response
        reply = response.json()
        reply["metadata"]["location"] = "s3://0b5c2f1e-orders--table-s3"
        return response.with_json(reply)

    catalog_proxy.rule = in_a_table_bucket
    table = proxied.create()
    table.append(orders([1]))
    pipeline = open_pipeline(proxied.given(sign).source(table), table.name)
    assert "S3 Tables" in only_error(pipeline.once("--pin", status=2))
    assert tags(table) == {}


def test_nessie_cannot_hold_it(on_branch: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = on_branch.create()
    table.append(orders([1]))
    pipeline = open_pipeline(on_branch.source(table), table.name)
    assert "--pin" in only_error(pipeline.once("--pin", status=2))
    assert pipeline.events() == []


def test_a_folder_cannot_hold_it(sqlite: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = sqlite.create()
    table.append(orders([1]))
    pipeline = open_pipeline(sqlite.by_url(table), table.name)
    assert "--pin" in only_error(pipeline.once("--trust-listing", "--pin", status=2))
    assert pipeline.events() == []
