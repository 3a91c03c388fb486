"""What a catalog may demand, leave out or break off."""

from pathlib import Path
from typing import Any

import pytest

from e2e import model, program
from e2e.config_file import write_config
from e2e.events import assert_same_events
from e2e.fixtures import OpenPipeline
from e2e.lake import Lake, RecordedTable, orders, with_rows
from e2e.program import only_error
from lakes.following import assert_ends_exact, catch_up, change, load
from lakes.rules import catalog_error, loads_a_table
from lakes.stand_ins import KEY_ID, REGION, SECRET, RestCatalog, serving
from lakes.warehouse import flags
from stack.http_proxy import Forward, HttpProxy, Request, Response
from stack.kafka import Kafka

SERVER_PLANS = {"scan-planning-mode": "server"}
MASK = {"required-column-projections": [{"field-id": 2, "action": "replace-with-null"}]}


@pytest.mark.parametrize(
    ("config", "extra", "named"),
    [
        ({}, {"config": SERVER_PLANS}, "scan planning"),
        ({}, {"config": {"scan-planning-mode": "SERVER"}}, "scan planning"),
        ({"defaults": SERVER_PLANS}, {}, "scan planning"),
        ({"overrides": SERVER_PLANS}, {}, "scan planning"),
        ({}, {"read-restrictions": MASK}, "required-column-projections"),
        ({}, {"read-restrictions": {"required-row-filter": False}}, "required-row-filter"),
        ({}, {"read-restrictions": {"required-row-filter": {"type": "is-null"}}}, "required-row-filter"),
        ({}, {"read-restrictions": {"required-purpose": "audit"}}, "required-purpose"),
    ],
)
def test_a_demand_is_refused_by_name(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, config: Any, extra: Any, named: str
) -> None:
    table.append(orders([1]))
    catalog.config, catalog.extra = config, extra
    refused = program.run("scan", table.name, "--catalog", server.url, status=1)
    assert named in only_error(refused)
    assert refused.stdout == ""


@pytest.mark.parametrize(
    "restrictions", [None, {}, {"required-row-filter": True, "required-column-projections": []}]
)
def test_a_table_with_no_demand_is_read(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, restrictions: Any
) -> None:
    table.append(orders([1]))
    catalog.config = {"defaults": SERVER_PLANS}
    catalog.extra = {"config": {"scan-planning-mode": "client"}, "read-restrictions": restrictions}
    assert program.json_lines("scan", table.name, "--catalog", server.url) == table.head.rows


def test_a_mask_that_comes_later_stops_a_follower(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, open_pipeline: OpenPipeline
) -> None:
    pipeline = open_pipeline([table.name, "--catalog", server.url], table.name)
    worker = load(pipeline, table)
    catalog.extra = {"read-restrictions": MASK}
    table.append(orders([11]))
    assert worker.status() == 1
    assert_same_events(pipeline.events(), model.load_then_changes([table.states[1]]))


def test_following_with_no_metadata_location(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, open_pipeline: OpenPipeline
) -> None:
    catalog.extra = {"metadata-location": None}
    pipeline = open_pipeline([table.name, "--catalog", server.url], table.name)
    worker = load(pipeline, table)
    old = next(response for request, response in server.exchanges if loads_a_table(request))
    change(table)
    catch_up(worker, pipeline, table)

    # An old reply is still no rollback.
    server.rule = lambda request, forward: old
    polls = len(server.exchanges)
    worker.wait_for("stale replies", lambda: len(server.exchanges) > polls + 3)
    server.rule = catalog
    table.append(orders([30]))
    assert_ends_exact(worker, pipeline, table)


def run_pattern(lake: Lake, kafka: Kafka, folder: Path, *options: str, status: int = 0) -> str:
    top = {"name": lake.namespace, "brokers": kafka.bootstrap, "slots": 1}
    config = write_config(folder / "laketail.toml", top, [{"table": f"{lake.namespace}.orders*"}])
    return program.run("run", "--config", config, "--once", *options, status=status).stderr


def test_a_listed_name_with_dots(
    lake: Lake, kafka: Kafka, open_pipeline: OpenPipeline, tmp_path: Path
) -> None:
    [table] = with_rows(lake, "plain")
    catalog = RestCatalog()
    catalog.tables["orders.eu.v2"] = table
    with serving(catalog) as server:
        run_pattern(lake, kafka, tmp_path, "--catalog", server.url)
        by_name = program.json_lines("scan", rf"{lake.namespace}.orders\.eu\.v2", "--catalog", server.url)
    assert by_name == table.head.rows
    name = f"{lake.namespace}.orders.eu.v2"
    pipeline = open_pipeline([name], name, lake.namespace)
    assert_same_events(pipeline.events(), model.load_then_changes([table.head]))
    assert {(each["source"]["db"], each["source"]["table"]) for each in pipeline.envelopes()} == {
        (lake.namespace, "orders.eu.v2")
    }


@pytest.mark.parametrize("properties", [{"rest.signing-name": "glue"}, {}], ids=["glue", "proxied"])
def test_a_listed_table_that_is_not_icebergs(
    lake: Lake, kafka: Kafka, open_pipeline: OpenPipeline, tmp_path: Path, properties: dict[str, str]
) -> None:
    [table] = with_rows(lake, "orders")
    catalog = RestCatalog(table)
    catalog.tables["orders_csv"] = table

    def as_glue(request: Request, forward: Forward) -> Response:
        if request.path.endswith("/orders_csv"):
            return catalog_error(404, "NoSuchIcebergTableException")
        return catalog(request, forward)

    with serving(as_glue) as server:
        run_pattern(lake, kafka, tmp_path, "--catalog", server.url, *flags(properties))
    pipeline = open_pipeline([table.name], table.name, lake.namespace)
    assert_same_events(pipeline.events(), model.load_then_changes([table.head]))


@pytest.mark.parametrize("status", [400, 401, 403, 404, 406, 500])
@pytest.mark.parametrize("ending", ["/config", "/tables/orders"])
def test_every_error_has_the_servers_words(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, ending: str, status: int
) -> None:
    def failing(request: Request, forward: Forward) -> Response:
        is_hit = request.path.endswith(ending)
        return catalog_error(status, "OwnWords") if is_hit else catalog(request, forward)

    server.rule = failing
    done = program.run("scan", table.name, "--catalog", server.url, status=2 if status in (400, 404) else 1)
    assert f"answered {status}" in only_error(done)
    assert "(OwnWords)" in only_error(done)


def test_a_rest_listing_that_breaks_off(lake: Lake, kafka: Kafka, tmp_path: Path) -> None:
    catalog = RestCatalog(*with_rows(lake, "orders"))

    def one_page(request: Request, forward: Forward) -> Response:
        if request.query.get("pageToken"):
            return catalog_error(404, "NoSuchNamespaceException")
        response = catalog(request, forward)
        return response.with_json(response.json() | {"next-page-token": "2"})

    with serving(one_page) as server:
        assert "middle of listing" in run_pattern(lake, kafka, tmp_path, "--catalog", server.url, status=1)


def test_a_glue_listing_that_breaks_off(lake: Lake, kafka: Kafka, tmp_path: Path) -> None:
    def one_page(request: Request, forward: Forward) -> Response:
        if b"NextToken" in request.body:
            return Response.of_json({"__type": "EntityNotFoundException"}, 400)
        return Response.of_json({"TableList": [], "NextToken": "2"})

    keys = {"glue.access-key-id": KEY_ID, "glue.secret-access-key": SECRET, "glue.region": REGION}
    with serving(one_page) as server:
        options = ["--catalog", "glue", *flags(keys | {"glue.endpoint": server.url})]
        assert "middle of listing" in run_pattern(lake, kafka, tmp_path, *options, status=1)


@pytest.mark.parametrize("ending", ["/oauth/tokens", "/config", "/tables/orders"])
def test_only_the_http_client_tries_again(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, ending: str
) -> None:
    """A login is made within a try of another request, whose tries must not multiply its own."""

    def busy(request: Request, forward: Forward) -> Response:
        if request.path.endswith(ending):
            return catalog_error(503, "ServiceUnavailableException")
        if request.path.endswith("/oauth/tokens"):
            return Response.of_json({"access_token": SECRET})
        return catalog(request, forward)

    server.rule = busy
    login = flags({"credential": f"{KEY_ID}:{SECRET}"})
    assert "503" in only_error(program.run("scan", table.name, "--catalog", server.url, *login, status=1))
    assert sum(request.path.endswith(ending) for request in server.requests) == 4
