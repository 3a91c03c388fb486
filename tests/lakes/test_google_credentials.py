"""Each kind of Google credentials gets a token for GCS, from stand-ins for Google's services."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from lakes import clouds
from lakes.clouds import Stored, form_of, timestamp
from lakes.following import assert_ends_exact, catch_up
from lakes.stand_ins import serving
from lakes.warehouse import flags
from stack import private_ca
from stack.http_proxy import Forward, HttpProxy, Request, Response

EMAIL = "reader@lake.iam.example"
OUTSIDE_TOKEN = "outside-token-2b7f10"


def issue(request: Request, _: Forward) -> Response:
    if request.path.endswith(":generateAccessToken"):
        assert request.headers["authorization"] == "Bearer exchanged"
        return Response.of_json({"accessToken": "impersonated", "expireTime": timestamp(3_600)})
    if request.path == "/exchange" and form_of(request)["subject_token"].strip() != OUTSIDE_TOKEN:
        return Response.of_json({"error": "invalid_grant"}, 400)
    token = {"/exchange": "exchanged", "/refresh": "refreshed"}.get(request.path, "instance")
    kind = {"token_type": "Bearer", "issued_token_type": "urn:ietf:params:oauth:token-type:access_token"}
    response = Response.of_json({"access_token": token, "expires_in": 3_600, **kind})
    return replace(response, headers=response.headers | {"metadata-flavor": "Google"})


@pytest.fixture
def lake(tmp_path: Path) -> Iterator[Stored]:
    with clouds.stored(tmp_path, "gs://lake/orders") as stored:
        yield stored


@pytest.fixture(autouse=True)
def issuer(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[HttpProxy]:
    with serving(issue) as server:
        monkeypatch.setenv("GCE_METADATA_HOST", server.url.removeprefix("http://"))
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.delenv("NO_GCE_CHECK")
        yield server


@pytest.fixture
def external(issuer: HttpProxy, tmp_path: Path) -> dict[str, object]:
    (tmp_path / "token").write_text(OUTSIDE_TOKEN)
    return {
        "type": "external_account",
        "audience": "test",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{issuer.url}/exchange",
        "credential_source": {"file": str(tmp_path / "token")},
    }


def saved(credentials: dict[str, object], file: Path) -> str:
    """As an editor on Windows would save it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(credentials, indent=1), "utf-8-sig", newline="\r\n")
    return str(file)


def token(lake: Stored, properties: dict[str, str] | None = None) -> str:
    """The one that a scan sends."""
    lake.server.exchanges.clear()
    lake.assert_is_read({"gcs.service.host": lake.server.url, **(properties or {})})
    [header] = {request.headers.get("authorization", "") for request in lake.server.requests}
    return header.removeprefix("Bearer ")


def test_the_order_of_the_sources(
    lake: Stored,
    issuer: HttpProxy,
    external: dict[str, object],
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    assert token(lake) == "instance"
    user = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    of_gcloud = tmp_path / ".config/gcloud/application_default_credentials.json"
    saved({**user, "token_uri": f"{issuer.url}/refresh"}, of_gcloud)
    assert token(lake) == "refreshed"
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", saved(external, tmp_path / "external.json"))
    assert token(lake) == "exchanged"
    url = f"{issuer.url}/v1/projects/-/serviceAccounts/{EMAIL}:generateAccessToken"
    impersonating = external | {"service_account_impersonation_url": url}
    assert token(lake, {"gcp.auth.credentials-json": json.dumps(impersonating)}) == "impersonated"
    assert token(lake, {"gcp.auth.credentials-path": str(of_gcloud)}) == "refreshed"
    assert token(lake, {"gcs.oauth2.token": "given"}) == "given"
    assert token(lake, {"gcs.no-auth": "true"}) == ""


@pytest.mark.parametrize("variable", ["GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT"])
def test_a_service_account(
    lake: Stored, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, variable: str
) -> None:
    key = rsa.generate_private_key(65_537, 2_048)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": EMAIL, "private_key_id": "1"}
    (tmp_path / "key.json").write_text(json.dumps(account | {"private_key": pem.decode()}))
    monkeypatch.setenv(variable, str(tmp_path / "key.json"))
    claims = jwt.decode(token(lake), key.public_key(), ["RS256"], leeway=60)
    assert (claims["iss"], claims["scope"]) == (EMAIL, "https://www.googleapis.com/auth/cloud-platform")


def test_a_users_login_behind_a_private_ca(lake: Stored, tmp_path: Path) -> None:
    identity = private_ca.issue(tmp_path)
    with HttpProxy("", identity) as secure:
        user = {
            "type": "authorized_user",
            "client_id": "a",
            "client_secret": "b",
            "refresh_token": "1//7c40e9",
        }
        login = json.dumps(user | {"token_uri": f"{secure.url}/refresh"})
        given = {"gcp.auth.credentials-json": login, "ssl.cabundle": str(identity.certificate)}
        secure.rule = lambda request, _: Response.of_json({"error": request.body.decode()}, 400)
        printed = lake.refusal(given | {"gcs.service.host": lake.server.url}, 1)
        assert "grant_type" in printed
        assert "7c40e9" not in printed
        secure.rule = issue
        assert token(lake, given) == "refreshed"
    del user["type"]
    assert form_of(secure.requests[-1]) == user | {"grant_type": "refresh_token"}


def test_an_account_to_impersonate_is_not_passed_over(lake: Stored, issuer: HttpProxy) -> None:
    name = "gcs.impersonate.service-account"
    assert name in lake.refusal({"gcs.service.host": lake.server.url, name: EMAIL}, 2)
    assert not issuer.exchanges
    assert token(lake, {name: EMAIL, "gcs.oauth2.token": "given"}) == "given"


def test_credentials_that_fail_are_not_passed_over(
    lake: Stored,
    issuer: HttpProxy,
    external: dict[str, object],
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    host, file = {"gcs.service.host": lake.server.url}, tmp_path / "credentials.json"
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    assert str(file) in lake.refusal(host, 2)
    saved({"type": "api_key"}, file)
    assert "type" in lake.refusal(host, 2)
    saved(external, file)
    (tmp_path / "token").write_text("expired-token-2b7f10")
    printed = lake.refusal(host, 1)
    assert "invalid_grant" in printed
    assert "2b7f10" not in printed
    assert {request.path for request in issuer.requests} == {"/exchange"}


def test_no_instance_is_asked_when_that_is_forbidden(
    lake: Stored, issuer: HttpProxy, external: dict[str, object], monkeypatch: pytest.MonkeyPatch
) -> None:
    host = {"gcs.service.host": lake.server.url}
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    assert "no Google credentials" in lake.refusal(host, 2)
    addresses = dict.fromkeys(["url", "region_url", "regional_cred_verification_url"], issuer.url)
    on_aws = external | {"credential_source": {"environment_id": "aws1", **addresses}}
    assert "AWS_EC2_METADATA_DISABLED" in lake.refusal(
        host | {"gcp.auth.credentials-json": json.dumps(on_aws)}, 2
    )
    assert not issuer.exchanges


def test_a_worker_outlives_a_refused_exchange(
    lake: Stored, issuer: HttpProxy, external: dict[str, object], tmp_path: Path, open_pipeline: OpenPipeline
) -> None:
    (tmp_path / "token").write_text("expired")
    given = {"gcs.service.host": lake.server.url, "gcp.auth.credentials-json": json.dumps(external)}
    table = lake.bucket.create("gs://lake/followed", "followed")
    table.append(orders([1]))
    pipeline = open_pipeline([table.name, "--catalog", lake.bucket.catalog_uri, *flags(given)], table.name)
    worker = pipeline.follow()
    worker.wait_for("a refusal", lambda: issuer.exchanges)
    (tmp_path / "token").write_text(OUTSIDE_TOKEN)
    assert_ends_exact(worker, pipeline, table)


def test_a_token_is_renewed(
    lake: Stored, issuer: HttpProxy, external: dict[str, object], open_pipeline: OpenPipeline
) -> None:
    def briefly(request: Request, forward: Forward) -> Response:
        answer = json.loads(issue(request, forward).body)
        return Response.of_json(answer | {"access_token": "brief", "expires_in": 5})

    issuer.rule = briefly
    given = {"gcs.service.host": lake.server.url, "gcp.auth.credentials-json": json.dumps(external)}
    table = lake.bucket.create("gs://lake/followed", "followed")
    table.append(orders([1]))
    pipeline = open_pipeline([table.name, "--catalog", lake.bucket.catalog_uri, *flags(given)], table.name)
    worker = pipeline.follow()
    catch_up(worker, pipeline, table)
    assert lake.server.requests[-1].headers["authorization"] == "Bearer brief"

    issuer.rule = issue
    worker.wait_for("a renewal", lambda: b'"exchanged"' in issuer.exchanges[-1][1].body)
    table.append(orders([2]))
    assert_ends_exact(worker, pipeline, table)
    assert lake.server.requests[-1].headers["authorization"] == "Bearer exchanged"
