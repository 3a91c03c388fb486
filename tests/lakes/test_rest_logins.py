"""The ways to log in to a REST catalog, and what becomes of a login that is refused."""

import base64
import json
from collections.abc import Callable
from pathlib import Path

import pytest

from e2e import program
from e2e.fixtures import OpenPipeline
from e2e.lake import RecordedTable, orders
from e2e.program import only_error
from lakes.following import assert_ends_exact, change, load
from lakes.issuers import CLIENT_SECRET, CREDENTIAL, Tokens
from lakes.rules import both, catalog_error
from lakes.stand_ins import RestCatalog
from lakes.warehouse import flags
from stack.http_proxy import Forward, HttpProxy, Request, Response, Rule

Source = Callable[[dict[str, str]], list[str]]


@pytest.fixture
def source(table: RecordedTable, server: HttpProxy) -> Source:
    return lambda properties: [table.name, "--catalog", server.url, *flags(properties)]


def demanding(name: str, value: Callable[[], str], status: int = 401) -> Rule:
    """The refusal repeats what it was sent, as some servers' do."""

    def check(request: Request, forward: Forward) -> Response:
        if request.headers.get(name) == value():
            return forward(request)
        return Response.of_json({"error": {"message": f"wrong {name}: {request.headers.get(name)}"}}, status)

    return check


def test_basic(table: RecordedTable, catalog: RestCatalog, server: HttpProxy, source: Source) -> None:
    table.append(orders([1]))
    pair = base64.b64encode("reader:pä:ss%20word".encode()).decode()
    server.rule = both(demanding("authorization", lambda: f"Basic {pair}"), catalog)
    user = {"rest.auth.type": "basic", "rest.auth.basic.username": "reader"}
    right = source(user | {"rest.auth.basic.password": "pä:ss%20word\n"})
    assert program.json_lines("scan", *right) == table.head.rows

    refused = program.run("scan", *source(user | {"rest.auth.basic.password": "mistyped"}), status=1)
    assert "401 Unauthorized (wrong authorization: ***)" in only_error(refused)
    assert "rest.auth.basic.password" in only_error(program.run("scan", *source(user), status=2))
    assert "basik" in program.run("scan", *source({"rest.auth.type": "basik"}), status=1).stderr


@pytest.mark.parametrize("kind", ["none", "basic", "google", "com.example.OwnAuthManager"])
def test_a_given_login_beats_the_type_and_the_configs_default(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, source: Source, kind: str
) -> None:
    table.append(orders([1]))
    catalog.config = {"defaults": {"token": "guest"}}
    server.rule = both(demanding("authorization", lambda: "Bearer own-token"), catalog)
    for login in {"token": "own-token"}, {"header.Authorization": "Bearer own-token"}:
        assert program.json_lines("scan", *source(login | {"rest.auth.type": kind})) == table.head.rows


def test_an_unknown_type_beside_a_header(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, source: Source
) -> None:
    table.append(orders([1]))
    server.rule = both(demanding("x-api-key", lambda: "own-key"), catalog)
    login = {"rest.auth.type": "com.example.OwnAuthManager", "header.X-Api-Key": "own-key"}
    assert program.json_lines("scan", *source(login)) == table.head.rows


def test_headers_reach_the_token_endpoint(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, source: Source
) -> None:
    table.append(orders([1]))
    server.rule = both(demanding("polaris-realm", lambda: "prod", 404), both(Tokens(3_600), catalog))
    login = {"credential": f"{CREDENTIAL}\n", "header.Polaris-Realm": "prod"}
    assert program.json_lines("scan", *source(login)) == table.head.rows


def test_an_expiry_given_as_text(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, source: Source, open_pipeline: OpenPipeline
) -> None:
    issued: list[Request] = []

    def login(request: Request, forward: Forward) -> Response:
        if not request.path.endswith("/tokens"):
            return catalog(request, forward)
        issued.append(request)
        return Response.of_json({"access_token": "never-refused", "expires_in": "1"})

    server.rule = login
    pipeline = open_pipeline(source({"credential": CREDENTIAL}), table.name)
    worker = load(pipeline, table)
    worker.wait_for("a renewal", lambda: len(issued) > 1)
    assert_ends_exact(worker, pipeline, table)


def test_a_token_file_is_read_again(
    table: RecordedTable,
    catalog: RestCatalog,
    server: HttpProxy,
    source: Source,
    open_pipeline: OpenPipeline,
    tmp_path: Path,
) -> None:
    """The file lags behind the server for a while, which a login that has worked outlives."""
    file, valid = tmp_path / "token", ["first-3c1d9e"]
    file.write_bytes(b"\xef\xbb\xbffirst-3c1d9e\r\n")
    server.rule = both(demanding("authorization", lambda: f"Bearer {valid[-1]}"), catalog)
    pipeline = open_pipeline(source({"token-file": str(file)}), table.name)
    worker = load(pipeline, table)
    valid.append("second-77ab02")
    worker.wait_for_log("401")
    file.write_text("second-77ab02\n")
    change(table)
    assert_ends_exact(worker, pipeline, table)
    assert not [token for token in valid if token in worker.log]


def test_google(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, source: Source, tmp_path: Path
) -> None:
    table.append(orders([1]))
    guarded = both(demanding("authorization", lambda: "Bearer google-token"), catalog)

    def with_sts(request: Request, forward: Forward) -> Response:
        if request.path == "/sts" and b"outside-token" in request.body:
            token = {"access_token": "google-token", "token_type": "Bearer", "expires_in": 3_600}
            return Response.of_json(token | {"issued_token_type": "access_token"})
        return guarded(request, forward)

    server.rule = with_sts
    (tmp_path / "token").write_text("outside-token")
    account = {"type": "external_account", "audience": "test", "token_url": f"{server.url}/sts"}
    subject = {"subject_token_type": "jwt", "credential_source": {"file": str(tmp_path / "token")}}
    (tmp_path / "account.json").write_text(json.dumps(account | subject))
    for kind in "google", "org.apache.iceberg.gcp.auth.GoogleAuthManager":
        login = {"rest.auth.type": kind, "gcp.auth.credentials-path": str(tmp_path / "account.json")}
        assert program.json_lines("scan", *source(login)) == table.head.rows


@pytest.mark.parametrize(
    ("login", "refusal", "quoted"),
    [
        (
            {"credential": CREDENTIAL},
            Response.of_json(
                {"error": "invalid_scope", "error_description": f"not for {CLIENT_SECRET}"}, 400
            ),
            "invalid_scope: not for ***",
        ),
        ({"token": CLIENT_SECRET}, catalog_error(401, "NotAuthorizedException"), "NotAuthorizedException"),
        ({"token": CLIENT_SECRET}, Response(403, b"RBAC:\x1b[2J access denied\n"), "RBAC: [2J access denied"),
    ],
)
def test_a_follower_gives_a_refused_login_up(
    table: RecordedTable,
    server: HttpProxy,
    source: Source,
    open_pipeline: OpenPipeline,
    login: dict[str, str],
    refusal: Response,
    quoted: str,
) -> None:
    server.rule = lambda request, forward: refusal
    worker = open_pipeline(source(login), table.name).follow()
    assert worker.status() == 1
    assert quoted in worker.log
    assert CLIENT_SECRET not in worker.log


def test_the_token_and_headers_in_the_config(
    table: RecordedTable, catalog: RestCatalog, server: HttpProxy, source: Source, open_pipeline: OpenPipeline
) -> None:
    """The user's own token opens only the config, which is asked again when its token ends."""
    tokens = ["session-1"]
    tenant = demanding("x-tenant", lambda: "served", 403)
    session = both(demanding("authorization", lambda: f"Bearer {tokens[-1]}"), both(tenant, catalog))
    own = both(demanding("authorization", lambda: "Bearer own-token"), catalog)

    def route(request: Request, forward: Forward) -> Response:
        overrides = {"token": tokens[-1], "header.X-Tenant": "served"}
        catalog.config = {"defaults": {"header.X-Team": "served"}, "overrides": overrides}
        return (own if request.path == "/v1/config" else session)(request, forward)

    server.rule = route
    login = {"token": "own-token", "header.x-tenant": "own", "header.x-team": "own"}
    pipeline = open_pipeline(source(login), table.name)
    worker = load(pipeline, table)
    tokens.append("session-2")
    change(table)
    assert_ends_exact(worker, pipeline, table)
    assert {request.headers["x-team"] for request in server.requests} == {"own"}
