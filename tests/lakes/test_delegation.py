"""How a REST catalog gives access to a table's files: by keys, by signing each request, or not at all."""

import gzip
import json
from dataclasses import replace
from typing import Any

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from e2e import program
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from e2e.program import only_error
from lakes.following import assert_ends_exact, assert_follows, change, load
from lakes.issuers import Keys
from lakes.rules import catalog_error, loads_a_table
from lakes.stand_ins import serving
from lakes.warehouse import Warehouse
from stack.http_proxy import Forward, HttpProxy, Request, Response, Rule
from stack.minio import ACCESS_KEY, SECRET_KEY, Minio

DELEGATION = "x-iceberg-access-delegation"
SIGNING = {"s3.remote-signing-enabled": "true"}


def declining(status: int, message: str) -> Rule:
    def answer(request: Request, forward: Forward) -> Response:
        if DELEGATION in request.headers:
            return Response.of_json({"error": {"message": message, "code": status}}, status)
        return replying({"config": {}})(request, forward)

    return answer


def replying(fields: dict[str, Any]) -> Rule:
    """The fixture's own keys are taken out of a table's reply, and `fields` are put in."""

    def answer(request: Request, forward: Forward) -> Response:
        response = forward(request)
        if not loads_a_table(request) or response.status != 200:
            return response
        return response.with_json(response.json() | {"config": {}, "storage-credentials": []} | fields)

    return answer


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Credential vending was requested for table t, but no credentials are available"),
        (403, "Principal is not authorized for op LOAD_TABLE_WITH_READ_DELEGATION"),
        (503, "Couldn't generate credential"),
    ],
)
def test_a_catalog_that_cannot_vend(
    proxied: Warehouse,
    catalog_proxy: HttpProxy,
    minio: Minio,
    open_pipeline: OpenPipeline,
    status: int,
    message: str,
) -> None:
    catalog_proxy.rule = declining(status, message)
    table = proxied.create()
    own_keys = proxied.given(minio.read_only_keys())
    pipeline = open_pipeline(own_keys.source(table), table.name)
    worker = load(pipeline, table)
    catalog_proxy.exchanges.clear()
    change(table)
    assert_ends_exact(worker, pipeline, table)
    assert message in worker.log
    assert not [request for request in catalog_proxy.requests if DELEGATION in request.headers]

    insisting = own_keys.given({"header.X-Iceberg-Access-Delegation": "vended-credentials"})
    refused = program.run("scan", *insisting.source(table), status=2 if status == 400 else 1)
    assert message in only_error(refused)


@pytest.mark.parametrize("status", [400, 403])
def test_a_catalog_that_fails_to_vend_for_a_while(
    proxied: Warehouse, catalog_proxy: HttpProxy, minio: Minio, open_pipeline: OpenPipeline, status: int
) -> None:
    """The worker has no keys of its own to go on with."""
    vending = catalog_proxy.rule = Keys(minio, 3_600).vend
    table = proxied.create()
    pipeline = open_pipeline(proxied.source(table), table.name)
    worker = load(pipeline, table)
    catalog_proxy.exchanges.clear()
    catalog_proxy.rule = declining(status, "STS is down")
    change(table)
    # The later refusals meet a table that was opened again.
    worker.wait_for("retries", lambda: sum(each.status == status for _, each in catalog_proxy.exchanges) > 2)
    catalog_proxy.rule = vending
    assert_ends_exact(worker, pipeline, table)


def test_idle_polls_with_no_etag_are_cheap(
    proxied: Warehouse, catalog_proxy: HttpProxy, minio: Minio, open_pipeline: OpenPipeline
) -> None:
    keys = Keys(minio, 3_600)

    def compressed_with_no_etag(request: Request, forward: Forward) -> Response:
        assert "gzip" in request.headers["accept-encoding"]
        response = keys.vend(request, forward)
        return Response(response.status, gzip.compress(response.body), {"content-encoding": "gzip"})

    catalog_proxy.rule = compressed_with_no_etag
    table = proxied.create()
    pipeline = open_pipeline(proxied.source(table), table.name)
    worker = load(pipeline, table)
    catalog_proxy.exchanges.clear()
    worker.wait_for("idle polls", lambda: len(catalog_proxy.exchanges) > 5)
    for request in catalog_proxy.requests:
        assert request.query == {"snapshots": "refs"}
        assert DELEGATION not in request.headers
    change(table)
    assert_ends_exact(worker, pipeline, table)


def test_an_offer_to_sign_does_not_replace_the_users_identity(
    proxied: Warehouse, catalog_proxy: HttpProxy, storage_proxy: HttpProxy, minio: Minio
) -> None:
    catalog_proxy.rule = replying({"config": SIGNING})
    table = proxied.create()
    table.append(orders([1]))
    keys = minio.read_only_keys()
    environment = {f"AWS_{key[3:].replace('-', '_').upper()}": value for key, value in keys.items()}
    scanned = program.run("scan", *proxied.source(table), env=environment)
    assert json.loads(scanned.stdout) == table.head.rows[0]
    assert all(keys["s3.access-key-id"] in each.headers["authorization"] for each in storage_proxy.requests)

    keyless = program.run("scan", *proxied.source(table), status=2)
    assert "s3.remote-signing-enabled=true" in only_error(keyless)
    assert not [request for request in catalog_proxy.requests if request.path.endswith("/sign")]


def test_nessie_signs_each_request(on_branch: Warehouse, open_pipeline: OpenPipeline) -> None:
    keyless = replace(on_branch, properties=SIGNING)
    table = on_branch.create()
    assert_follows(open_pipeline(keyless.source(table), table.name), table)


def signed(request: Request, cache_control: str = "no-cache") -> Response:
    """By botocore, with MinIO's own keys."""
    asked = json.loads(request.body)
    headers = {name: ",".join(values) for name, values in asked["headers"].items()}
    target = AWSRequest(asked["method"], asked["uri"], headers)
    S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", asked["region"]).add_auth(target)
    result = {"uri": asked["uri"], "headers": {name: [value] for name, value in target.headers.items()}}
    return replace(Response.of_json(result), headers={"cache-control": cache_control})


def test_the_specs_signer_with_a_tables_token_that_ends(
    proxied: Warehouse, catalog_proxy: HttpProxy, open_pipeline: OpenPipeline
) -> None:
    tokens = ["table-token-1"]
    signing = {"properties": {"purpose": "test"}, "headers": {"X-Signer": ["a", "b"]}}

    def answer(request: Request, forward: Forward) -> Response:
        if not request.path.endswith("/tables/orders/sign"):
            config = SIGNING | {"token": tokens[-1]}
            return replying({"config": config, "remote-signing-config": signing})(request, forward)
        assert request.headers["x-signer"] == "a, b"
        assert json.loads(request.body)["properties"] == signing["properties"]
        if request.headers["authorization"] != f"Bearer {tokens[-1]}":
            return catalog_error(401, "NotAuthorizedException")
        # Each token serves for a few requests, and so ends in the middle of a step.
        if sum(each.path.endswith("/sign") for each in catalog_proxy.requests) % 7 == 3:
            tokens.append(f"table-token-{len(tokens) + 1}")
        return signed(request)

    catalog_proxy.rule = answer
    table = proxied.create()
    pipeline = open_pipeline(proxied.given(SIGNING).source(table), table.name)
    worker = load(pipeline, table)
    change(table)
    assert_ends_exact(worker, pipeline, table)
    assert 401 in {response.status for _, response in catalog_proxy.exchanges}


def test_a_signer_on_another_host(
    proxied: Warehouse, catalog_proxy: HttpProxy, storage_proxy: HttpProxy
) -> None:
    """It gets none of the user's credentials, and one signature serves all ranges of a file."""
    table = proxied.create()
    table.append(orders(range(100_000)))
    with serving(lambda request, _: signed(request, "private")) as signer:
        catalog_proxy.rule = replying(
            {"config": {"s3.signer": "S3V4RestSigner", "s3.signer.uri": signer.url}}
        )
        source = proxied.given(SIGNING | {"token": "own-4e1b77", "header.X-Api-Key": "own-4e1b77"}).source(
            table
        )
        assert len(program.json_lines("scan", *source)) == len(table.head.rows)
    assert {request.path for request in signer.requests} == {"/v1/aws/s3/sign"}
    assert len(signer.requests) < len(storage_proxy.requests)
    assert "4e1b77" not in repr([signer.requests, storage_proxy.requests])


def test_a_worker_outlives_the_refusals_of_a_signer_on_another_host(
    proxied: Warehouse, catalog_proxy: HttpProxy, open_pipeline: OpenPipeline
) -> None:
    table = proxied.create()
    with serving(lambda request, _: signed(request)) as signer:
        catalog_proxy.rule = replying({"config": SIGNING | {"s3.signer.uri": signer.url}})
        pipeline = open_pipeline(proxied.given(SIGNING).source(table), table.name)
        worker = load(pipeline, table)
        signer.rule = lambda request, _: catalog_error(401, "CannotCheckTokens")
        change(table)
        worker.wait_for_log("CannotCheckTokens")
        signer.rule = lambda request, _: signed(request)
        assert_ends_exact(worker, pipeline, table)


@pytest.mark.parametrize("status", [403, 404])
def test_a_signers_refusal_is_not_a_lost_file(
    proxied: Warehouse, catalog_proxy: HttpProxy, status: int
) -> None:
    def answer(request: Request, forward: Forward) -> Response:
        if request.path.endswith("/sign"):
            return catalog_error(status, "OutsideTheTable")
        return replying({"config": SIGNING})(request, forward)

    catalog_proxy.rule = answer
    table = proxied.create()
    table.append(orders([1]))
    source = proxied.given(SIGNING).source(table)
    assert "OutsideTheTable" in only_error(program.run("scan", *source, status=1))
