"""Tokens, vended keys, signatures and certificates: they work, are renewed, and go nowhere else."""

import hashlib
import re
import time
from pathlib import Path

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from e2e import program
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from e2e.program import only_error
from lakes.following import assert_ends_exact, change, load
from lakes.issuers import CLIENT_SECRET, CREDENTIAL, Keys, Tokens
from lakes.rules import both, catalog_error, storage_error
from lakes.warehouse import Warehouse
from stack import private_ca
from stack.http_proxy import Forward, HttpProxy, Request, Response
from stack.minio import Minio

BRIEF_SECONDS = 3
LONG_SECONDS = 3_600


def test_a_token_that_expires(
    proxied: Warehouse, catalog_proxy: HttpProxy, open_pipeline: OpenPipeline
) -> None:
    tokens = catalog_proxy.rule = Tokens(BRIEF_SECONDS)
    table = proxied.create()
    pipeline = open_pipeline(proxied.given({"credential": CREDENTIAL}).source(table), table.name)
    worker = load(pipeline, table)
    expiry = max(tokens.expiries.values())
    worker.wait_for("the token to expire", lambda: time.time() > expiry)
    change(table)
    assert_ends_exact(worker, pipeline, table)
    assert 1 < len(tokens.expiries) < len(catalog_proxy.exchanges) / 3
    assert tokens.scopes == {"catalog"}


def test_a_revoked_token_from_another_server(
    rest_uri: str, proxied: Warehouse, catalog_proxy: HttpProxy, open_pipeline: OpenPipeline
) -> None:
    table = proxied.create()
    with HttpProxy(rest_uri) as issuer:
        tokens = catalog_proxy.rule = issuer.rule = Tokens(LONG_SECONDS)
        oauth = {
            "credential": CREDENTIAL,
            "oauth2-server-uri": f"{issuer.url}/realm/tokens",
            "scope": "read lake",
        }
        pipeline = open_pipeline(proxied.given(oauth).source(table), table.name)
        worker = load(pipeline, table)
        tokens.revoke_all()
        change(table)
        assert_ends_exact(worker, pipeline, table)
    assert tokens.refused > 0
    assert tokens.scopes == {"read lake"}
    assert len(issuer.exchanges) == 2
    assert CLIENT_SECRET not in repr(catalog_proxy.requests)


@pytest.mark.parametrize("announced", [True, False], ids=["announced", "revoked"])
def test_vended_keys_that_expire(
    minio: Minio,
    proxied: Warehouse,
    catalog_proxy: HttpProxy,
    storage_proxy: HttpProxy,
    open_pipeline: OpenPipeline,
    announced: bool,
) -> None:
    """They end while the table is unchanged, so that a conditional load brings no new ones."""
    keys = Keys(minio, BRIEF_SECONDS if announced else LONG_SECONDS)
    catalog_proxy.rule, storage_proxy.rule = keys.vend, keys.guard
    table = proxied.create()
    pipeline = open_pipeline(proxied.source(table), table.name)
    worker = load(pipeline, table)

    def late(request: Request, forward: Forward) -> Response:
        storage_proxy.rule = keys.guard
        if announced:
            time.sleep(max(0, max(keys.expiries.values()) - time.time()))
        else:
            keys.revoke_all()
        return keys.guard(request, forward)

    storage_proxy.rule = late
    table.upsert(orders([2, 11], "shipped"))
    assert_ends_exact(worker, pipeline, table)
    assert keys.refused > 0
    assert len(keys.accepted) > 1


def test_secrets_stay_where_they_belong(
    minio: Minio,
    proxied: Warehouse,
    catalog_proxy: HttpProxy,
    storage_proxy: HttpProxy,
    open_pipeline: OpenPipeline,
) -> None:
    tokens, keys = Tokens(LONG_SECONDS), Keys(minio, LONG_SECONDS)
    catalog_proxy.rule, storage_proxy.rule = both(tokens, keys.vend), keys.guard
    own = {"header.X-Api-Key": "api-key-5d90c2", "s3.secret-access-key": "own-secret-e4417a"}
    table = proxied.create()
    source = proxied.given({"credential": CREDENTIAL, "s3.access-key-id": "own", **own}).source(table)
    pipeline = open_pipeline([*source, "--log-level", "debug"], table.name)
    worker = load(pipeline, table)
    change(table)
    assert_ends_exact(worker, pipeline, table)

    # Servers do quote what they were sent: S3's `InvalidToken` holds the token.
    def quoting(request: Request, _: Forward) -> Response:
        quoted = f"<Token-0>{request.headers.get('x-amz-security-token')}</Token-0></Error>"
        return Response(403, storage_error(403, "InvalidToken").body.replace(b"</Error>", quoted.encode()))

    storage_proxy.rule = quoting
    denied = program.run("scan", *source, "--log-level", "debug", status=1)
    wrong = proxied.given({"credential": f"{CREDENTIAL}-wrong"}).source(table)
    refused = program.run("scan", *wrong, "--log-level", "debug", status=1)
    assert "credential" in only_error(refused)

    stored = repr([pipeline.checkpoints.to_the_end(), pipeline.output.to_the_end()])
    for_catalog = [CLIENT_SECRET, own["header.X-Api-Key"], *tokens.expiries]
    for_storage = [own["s3.secret-access-key"], *keys.secrets]
    for secret in [*for_catalog, *for_storage]:
        for text in worker.log, denied.stderr, refused.stderr, stored:
            assert secret not in text
    assert not [secret for secret in for_catalog if secret in repr(storage_proxy.requests)]
    assert not [secret for secret in for_storage if secret in repr(catalog_proxy.requests)]


def test_a_fixed_token(proxied: Warehouse, catalog_proxy: HttpProxy) -> None:
    tokens = catalog_proxy.rule = Tokens(LONG_SECONDS)
    tokens.expiries["token-31ab8e"] = time.time() + LONG_SECONDS
    table = proxied.create()
    table.append(orders([1]))
    source = proxied.given({"token": "token-31ab8e"}).source(table)
    assert program.json_lines("scan", *source) == table.head.rows

    tokens.revoke_all()
    refused = program.run("scan", *source, "--log-level", "debug", status=1)
    assert "401" in only_error(refused)
    assert "31ab8e" not in refused.stderr


def test_a_private_ca(rest: Warehouse, tmp_path: Path) -> None:
    table = rest.create()
    table.append(orders([1]))
    identity = private_ca.issue(tmp_path)
    with HttpProxy(rest.uri, identity) as proxy:
        secure = rest.at(proxy.url)
        assert "certificate" in only_error(program.run("scan", *secure.source(table), status=1)).lower()
        assert not proxy.exchanges
        trusting = secure.given({"ssl.cabundle": str(identity.certificate)})
        assert program.json_lines("scan", *trusting.source(table)) == table.head.rows


def test_sigv4_agrees_with_botocore(
    proxied: Warehouse, catalog_proxy: HttpProxy, open_pipeline: OpenPipeline
) -> None:
    key, secret, service, region = "signer", "signer-secret-9c22d7", "execute-api", "eu-west-3"
    signer = SigV4Auth(Credentials(key, secret), service, region)
    scope = rf"{key}/\d{{8}}/{region}/{service}/aws4_request"
    form = rf"AWS4-HMAC-SHA256 Credential={scope}, ?SignedHeaders=(\S+), ?Signature=(\w+)"

    def verify(request: Request, forward: Forward) -> Response:
        if claim := re.fullmatch(form, request.headers.get("authorization", "")):
            signed = {name: request.headers[name] for name in claim[1].split(";")}
            same = AWSRequest(request.method, catalog_proxy.url + request.target, signed, request.body)
            same.context["timestamp"] = request.headers["x-amz-date"]
            body_hash = hashlib.sha256(request.body).hexdigest()
            signature = signer.signature(signer.string_to_sign(same, signer.canonical_request(same)), same)
            if claim[2] == signature and signed.get("x-amz-content-sha256", body_hash) == body_hash:
                return forward(request)
        return catalog_error(403, "InvalidSignatureException")

    catalog_proxy.rule = verify
    settings = {"rest.sigv4-enabled": "true", "rest.signing-name": service, "rest.signing-region": region}
    settings |= {"client.access-key-id": key, "client.secret-access-key": secret}
    # The ARN puts escapes in a query, the nested namespace in a path, and the pin signs a body.
    settings |= {"warehouse": f"arn:aws:lakes:{region}:000000000000:bucket/a lake"}
    table = proxied.create(inside=("eu",))
    pipeline = open_pipeline(proxied.given(settings).source(table), table.name)
    worker = load(pipeline, table, "--pin")
    assert_ends_exact(worker, pipeline, table)
    assert {request.method for request in catalog_proxy.requests} >= {"GET", "POST"}
    assert 403 not in {response.status for _, response in catalog_proxy.exchanges}


def test_a_redirect_does_not_take_the_token_along(
    rest_uri: str, proxied: Warehouse, catalog_proxy: HttpProxy
) -> None:
    table = proxied.create()
    with HttpProxy(rest_uri) as elsewhere:
        catalog_proxy.rule = lambda request, _: Response(
            307, headers={"location": elsewhere.url + request.target}
        )
        source = proxied.given({"token": "token-31ab8e"}).source(table)
        assert "307" in only_error(program.run("scan", *source, status=1))
    assert not elsewhere.exchanges
