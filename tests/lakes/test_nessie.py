"""Nessie, whose tables show one snapshot: the history, branches and tags are the catalog's."""

from functools import partial

import pytest

from e2e import model, program
from e2e.events import assert_same_events, from_envelopes, multiset, replica
from e2e.fixtures import OpenPipeline
from e2e.lake import RecordedTable, orders
from e2e.program import only_error
from lakes import warehouse
from lakes.following import assert_ends_exact, assert_follows, catch_up, change, load, load_then
from lakes.rules import Fault, catalog_error, loads_a_table
from lakes.warehouse import Warehouse
from stack.http_proxy import Forward, HttpProxy, Request, Response
from stack.minio import Minio
from stack.nessie import Nessie


@pytest.fixture
def orders_table(on_branch: Warehouse) -> RecordedTable:
    table = on_branch.create()
    table.append(orders(range(1, 11)))
    return table


def fork(minio: Minio, nessie: Nessie, branch: str, table: RecordedTable) -> tuple[str, RecordedTable]:
    name = warehouse.unique("fork")
    nessie.create("BRANCH", name, branch)
    there = warehouse.in_rest(f"{nessie.url}/iceberg/{name}", minio.properties, {})
    forked = RecordedTable(there.catalog.load_table(table.name), there.uri)
    forked.states = list(table.states)
    return name, forked


def test_following(on_branch: Warehouse, open_pipeline: OpenPipeline) -> None:
    table = on_branch.create()
    assert_follows(open_pipeline(on_branch.source(table), table.name), table)


def test_each_missed_commit_is_a_step(
    on_branch: Warehouse, orders_table: RecordedTable, open_pipeline: OpenPipeline
) -> None:
    table = orders_table
    pipeline = open_pipeline(on_branch.source(table), table.name)
    pipeline.once()
    table.append(orders([30]))
    on_branch.create("other").append(orders([31]))
    table.iceberg.transaction().set_properties(owner="sales").commit_transaction()
    change(table)
    pipeline.once()
    assert_same_events(pipeline.events(), model.load_then_changes(table.states[1:]))
    printed = program.json_lines("changes", *on_branch.source(table))
    assert_same_events(from_envelopes(printed), model.changes(table.states))


def test_a_reassigned_branch_is_a_rollback(
    nessie: Nessie,
    branch: str,
    on_branch: Warehouse,
    orders_table: RecordedTable,
    open_pipeline: OpenPipeline,
) -> None:
    table, kept = orders_table, nessie.head(branch)
    pipeline = open_pipeline(on_branch.source(table), table.name)
    pipeline.once()
    table.append(orders([11, 12]))
    table.delete("id = 3")
    pipeline.once()

    nessie.reassign(branch, kept)
    table.iceberg.refresh()
    table.append(orders([40]))
    pipeline.once()
    _, first, second, third, after = table.states
    moves = [("commit", second), ("commit", third), ("rollback", first), ("commit", after)]
    assert_same_events(pipeline.events(), load_then(first, *moves))


def test_a_merge_is_one_commit(
    minio: Minio,
    nessie: Nessie,
    branch: str,
    on_branch: Warehouse,
    orders_table: RecordedTable,
    open_pipeline: OpenPipeline,
) -> None:
    pipeline = open_pipeline(on_branch.source(orders_table), orders_table.name)
    pipeline.once()
    name, forked = fork(minio, nessie, branch, orders_table)
    change(forked)
    nessie.merge(name, into=branch)
    pipeline.once()
    assert_same_events(pipeline.events(), load_then(orders_table.head, ("commit", forked.head)))


def test_the_branch_flag(
    minio: Minio,
    nessie: Nessie,
    branch: str,
    on_branch: Warehouse,
    orders_table: RecordedTable,
    open_pipeline: OpenPipeline,
) -> None:
    name, forked = fork(minio, nessie, branch, orders_table)
    pipeline = open_pipeline(on_branch.at(f"{nessie.url}/iceberg").source(forked), forked.name)
    pipeline.once("--branch", name)
    change(forked)
    orders_table.append(orders([50]))
    pipeline.once("--branch", name)
    assert_same_events(pipeline.events(), model.load_then_changes(forked.states[1:]))


def test_refs_name_branches_tags_and_hashes(
    minio: Minio, nessie: Nessie, branch: str, on_branch: Warehouse, orders_table: RecordedTable
) -> None:
    table, tag = orders_table, warehouse.unique("tag")
    nessie.create("TAG", tag, branch)
    name, forked = fork(minio, nessie, branch, table)
    forked.append(orders([60]))
    table.append(orders([70]))
    middle = nessie.head(branch)
    table.delete("id = 1")
    source = on_branch.source(table)

    for ref, state in (tag, table.states[1]), (name, forked.head), (middle, table.states[2]):
        assert multiset(program.json_lines("scan", *source, "--at", f"ref:{ref}")) == multiset(state.rows)
    printed = program.json_lines("changes", *source, "--from", tag, "--to", f"ref:{middle}")
    assert_same_events(from_envelopes(printed), model.changes(table.states[1:3]))
    assert "nowhere" in only_error(program.run("scan", *source, "--at", "ref:nowhere", status=2))


@pytest.mark.parametrize("status", [403, 404])
def test_a_closed_api_gives_a_gap(
    nessie: Nessie,
    branch: str,
    on_branch: Warehouse,
    orders_table: RecordedTable,
    open_pipeline: OpenPipeline,
    status: int,
) -> None:
    def closed(request: Request, forward: Forward) -> Response:
        return catalog_error(status, "Closed") if request.path.startswith("/api/") else forward(request)

    table = orders_table
    with HttpProxy(nessie.url) as proxy:
        proxy.rule = closed
        pipeline = open_pipeline(on_branch.at(f"{proxy.url}/iceberg/{branch}").source(table), table.name)
        pipeline.once()
        change(table)
        pipeline.once()
    assert any(request.path.startswith("/api/v2/") for request in proxy.requests)
    assert_same_events(pipeline.events(), load_then(table.states[1], ("gap", table.head)))


def test_a_long_log_beside_a_namesake(on_branch: Warehouse, orders_table: RecordedTable) -> None:
    table, namesake = orders_table, on_branch.create(inside=("eu",))
    for number in range(11, 19):
        table.append(orders([number]))
        namesake.append(orders([-number]))
    printed = program.json_lines("changes", *on_branch.source(table))
    assert_same_events(from_envelopes(printed), model.changes(table.states))


def test_a_follower_rolls_back_and_forward_again(
    nessie: Nessie, branch: str, on_branch: Warehouse, open_pipeline: OpenPipeline
) -> None:
    table = on_branch.create()
    pipeline = open_pipeline(on_branch.source(table), table.name)
    worker, older = load(pipeline, table), nessie.head(branch)
    table.delete("id = 3")
    newer, (_, first, second) = nessie.head(branch), table.states
    catch_up(worker, pipeline, table)
    for to_hash, state in (older, first), (newer, second):
        nessie.reassign(branch, to_hash)
        worker.wait_for(f"commit {state.commit}", partial(pipeline.is_at, state.commit))
    moves = [("commit", second), ("rollback", first), ("commit", second)]
    assert_same_events(pipeline.events(), load_then(first, *moves))


def test_a_table_made_anew(
    on_branch: Warehouse, orders_table: RecordedTable, open_pipeline: OpenPipeline
) -> None:
    pipeline = open_pipeline(on_branch.source(orders_table), orders_table.name)
    pipeline.once()
    on_branch.catalog.drop_table(orders_table.name)
    on_branch.create().append(orders([1]))
    assert orders_table.name in only_error(pipeline.once(status=3))
    assert_same_events(pipeline.events(), load_then(orders_table.head))


def test_a_renamed_table(on_branch: Warehouse, orders_table: RecordedTable) -> None:
    orders_table.append(orders([11]))
    renamed = on_branch.catalog.rename_table(orders_table.name, f"{on_branch.namespace}.renamed")
    table = RecordedTable(renamed, on_branch.uri)
    table.states = list(orders_table.states)
    table.delete("id = 3")
    printed = from_envelopes(program.json_lines("changes", *on_branch.source(table)))
    assert replica(printed) == multiset(table.head.rows)
    assert printed[-1]._replace(step=0) == model.changes(table.states[-2:])[0]


def test_a_snapshot_id_as_a_ref(on_branch: Warehouse, orders_table: RecordedTable) -> None:
    table, first = orders_table, orders_table.head
    change(table)
    assert program.json_lines("scan", *on_branch.source(table), "--at", f"id:{first.commit}") == first.rows


def test_an_api_that_fails_for_a_while_gives_no_gap(
    nessie: Nessie,
    branch: str,
    on_branch: Warehouse,
    orders_table: RecordedTable,
    open_pipeline: OpenPipeline,
) -> None:
    table = orders_table
    with HttpProxy(nessie.url) as proxy:
        pipeline = open_pipeline(on_branch.at(f"{proxy.url}/iceberg/{branch}").source(table), table.name)
        pipeline.once()
        change(table)
        fault = proxy.rule = Fault(
            lambda request: request.path.startswith("/api/"),
            lambda _: catalog_error(503, "Unavailable"),
            times=5,
        )
        pipeline.once()
    assert len(fault.spoiled) == 5
    assert_same_events(pipeline.events(), model.load_then_changes(table.states[1:]))


def test_a_stale_reply_is_not_a_rollback(
    nessie: Nessie, branch: str, on_branch: Warehouse, open_pipeline: OpenPipeline
) -> None:
    table = on_branch.create()
    with HttpProxy(nessie.url) as proxy:
        pipeline = open_pipeline(on_branch.at(f"{proxy.url}/iceberg/{branch}").source(table), table.name)
        worker = load(pipeline, table)
        old = next(response for request, response in proxy.exchanges if loads_a_table(request))
        table.delete("id = 3")
        catch_up(worker, pipeline, table)

        proxy.rule = lambda request, forward: old if loads_a_table(request) else forward(request)
        worker.wait_for("stale replies", lambda: sum(reply is old for _, reply in list(proxy.exchanges)) > 3)
        proxy.rule = lambda request, forward: forward(request)
        table.append(orders([30]))
        assert_ends_exact(worker, pipeline, table)


def test_another_branch_in_the_uri_stops_the_table(
    minio: Minio,
    nessie: Nessie,
    branch: str,
    on_branch: Warehouse,
    orders_table: RecordedTable,
    open_pipeline: OpenPipeline,
) -> None:
    name, forked = fork(minio, nessie, branch, orders_table)
    forked.append(orders([11]))
    pipeline = open_pipeline(on_branch.at(f"{nessie.url}/iceberg/{name}").source(forked), forked.name)
    pipeline.once()
    restarted = open_pipeline(on_branch.source(orders_table), orders_table.name)
    assert "branch changed" in only_error(restarted.once(status=3))
    assert_same_events(pipeline.events(), load_then(forked.head))


def test_a_branch_whose_name_starts_like_the_endpoint(
    nessie: Nessie, branch: str, on_branch: Warehouse, orders_table: RecordedTable
) -> None:
    table, name = orders_table, warehouse.unique("iceberg-dev")
    table.delete("id = 3")
    nessie.create("BRANCH", name, branch)
    printed = program.json_lines("changes", *on_branch.at(f"{nessie.url}/iceberg/{name}").source(table))
    assert_same_events(from_envelopes(printed), model.changes(table.states))


def test_a_diff_backwards_over_a_new_partition_field(
    nessie: Nessie, branch: str, on_branch: Warehouse, orders_table: RecordedTable
) -> None:
    table, older = orders_table, nessie.head(branch)
    table.iceberg.update_spec().add_identity("status").commit()
    table.append(orders([11, 12]))
    refs = "--from", f"ref:{nessie.head(branch)}", "--to", f"ref:{older}"
    printed = program.json_lines("diff", *on_branch.source(table), *refs)
    expected = [event._replace(reason="gap") for event in model.changes([table.head, table.states[1]])]
    assert_same_events(from_envelopes(printed), expected)
