"""OAUTHBEARER, against a broker that validates each token by a JWKS and ends a session with its token."""

import base64
import json
import re
import signal
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import botocore.auth
import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

from e2e import program
from e2e.lake import RecordedTable, orders
from e2e.outcome import assert_delivered_once, assert_goes_on, catch_up
from e2e.pipeline import Pipeline, kafka_options
from e2e.program import only_error
from operating.checking import check
from operating.monitor import Monitor
from stack import issuer as stand_in
from stack import private_ca
from stack.http_proxy import HttpProxy, Response
from stack.issuer import GOOGLE_ACCOUNT, SECRET, Client, Issuer, new_key
from stack.kafka import Kafka
from stack.ports import free_port
from stack.proxy import Api, Proxy, Request

SHORT_LIFE = 2


@pytest.fixture(scope="module")
def kafka(issuer: Issuer) -> Iterator[Kafka]:
    with Kafka(proxy_ports=[free_port()], issuer=issuer) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def proxy(kafka: Kafka, pipeline: Pipeline) -> Iterator[Proxy]:
    """It leads to the listener that wants a token."""
    pipeline.address = kafka.proxy_bootstrap
    with Proxy(kafka.proxy_routes) as proxy:
        yield proxy


@pytest.fixture
def logins(proxy: Proxy) -> list[tuple[str, dict[str, str]]]:
    """Each login that reaches the broker: its client id, and RFC 7628's pairs."""
    seen = []

    def note(request: Request) -> bool:
        pairs = re.findall(rb"\x01([A-Za-z]+)=([^\x01]*)", request.body)
        if request.api == Api.SASL_AUTHENTICATE and pairs:
            seen.append((request.client, {key.decode(): value.decode() for key, value in pairs}))
        return False

    proxy.before(note)
    return seen


@pytest.fixture
def client(issuer: Issuer, table: RecordedTable) -> Client:
    return issuer.admit(table.name)


def by(method: str, options: Mapping[str, object]) -> list[str]:
    own = {f"sasl.oauthbearer.{key}": value for key, value in {"method": method, **options}.items()}
    return kafka_options({"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER", **own})


def by_oidc(issuer: Issuer, client: Client, secret: str = SECRET, **more: str) -> list[str]:
    login = {"token.endpoint.url": issuer.token_url, "client.id": client.id, "client.secret": secret}
    return by("oidc", login | more)


def from_base64(text: str) -> str:
    return base64.urlsafe_b64decode(text + "==").decode()


def test_every_command_logs_in(
    table: RecordedTable, pipeline: Pipeline, issuer: Issuer, client: Client, logins: list
) -> None:
    extensions = "logicalCluster=lkc-1, identityPoolId=pool-1"
    flags = by_oidc(issuer, client, scope="read write&more", extensions=extensions)
    check(pipeline, *flags)
    log = pipeline.once(*flags, "--log-level", "debug").stderr
    assert_delivered_once(pipeline, table)
    for command in "status", "verify":
        program.run(command, *pipeline.arguments, *flags)

    assert client.forms[0] == {"grant_type": "client_credentials", "scope": "read write&more"}
    assert {pairs["auth"].removeprefix("Bearer ") for _, pairs in logins} <= set(client.tokens)
    assert {(pairs["logicalCluster"], pairs["identityPoolId"]) for _, pairs in logins} == {
        ("lkc-1", "pool-1")
    }
    assert not [secret for secret in (SECRET, *client.tokens) if secret in log]


def test_a_worker_follows_through_renewals_and_a_kill(
    table: RecordedTable, pipeline: Pipeline, issuer: Issuer, client: Client, logins: list
) -> None:
    client.life = SHORT_LIFE
    flags = [*by_oidc(issuer, client), *kafka_options({"group.instance.id": "only"})]

    def follow_for(renewals: int) -> program.Worker:
        worker = pipeline.follow(*flags)
        catch_up(worker, pipeline, table)
        enough = len(client.tokens) + renewals
        while (issued := len(client.tokens)) < enough:
            table.upsert(orders([1, 100 + len(table.states)], f"version {len(table.states)}"))
            catch_up(worker, pipeline, table)
            worker.wait_for("a new token", lambda: len(client.tokens) > issued)
        return worker

    worker = follow_for(6)
    table.append(orders(range(1000, 1100)))
    worker.stop(signal.SIGKILL)
    assert_goes_on(follow_for(6), pipeline, table)

    # The group's member has an id of its own.
    ids = {client_id for client_id, _ in logins}
    assert len(ids) == 2
    for one in ids:
        assert len({pairs["auth"] for client_id, pairs in logins if client_id == one}) > 2


def test_a_transaction_outlives_its_token(
    table: RecordedTable, pipeline: Pipeline, issuer: Issuer, client: Client, proxy: Proxy
) -> None:
    client.life = SHORT_LIFE
    worker = pipeline.follow(*by_oidc(issuer, client))
    catch_up(worker, pipeline, table)
    pipeline.output.to_the_end()
    [loaded] = pipeline.output.end_offsets()

    trap = proxy.before(lambda request: request.produces_to(table.name))
    table.append(orders([10]))
    worker.wait_for("the transaction", trap.sprung.is_set)
    # Tokens come at half of their life, so this many mean that the transaction's has expired.
    enough = len(client.tokens) + 4
    worker.wait_for("that token's end", lambda: len(client.tokens) >= enough)
    trap.drop()
    catch_up(worker, pipeline, table)
    pipeline.output.to_the_end()
    # The event and its commit. A transaction that was given up would have left a marker too.
    assert pipeline.output.end_offsets() == [loaded + 2]
    assert_goes_on(worker, pipeline, table)


def test_a_worker_outlives_an_issuer_that_is_down_or_refuses(
    table: RecordedTable, pipeline: Pipeline, issuer: Issuer, client: Client
) -> None:
    client.life = SHORT_LIFE
    worker = pipeline.follow(*by_oidc(issuer, client))
    catch_up(worker, pipeline, table)

    client.failure = Response(503)
    table.append(orders([10]))
    worker.wait_for_log("503")
    client.failure = Response.of_json({"error": "unauthorized_client"}, 400)
    # The pauses between these outlast the token.
    worker.wait_for("the token's end", lambda: worker.log.count("unauthorized_client") >= 3)
    client.failure = None
    assert_goes_on(worker, pipeline, table)


def test_a_wrong_secret(pipeline: Pipeline, issuer: Issuer, client: Client) -> None:
    failed = program.run("run", *pipeline.arguments, *by_oidc(issuer, client, "wrong-horse"), status=1)
    assert "invalid_client: No such client" in only_error(failed)
    assert "wrong-horse" not in failed.stderr


def test_a_token_file_is_read_again(
    table: RecordedTable, pipeline: Pipeline, issuer: Issuer, logins: list, tmp_path: Path
) -> None:
    file = tmp_path / "token"
    worker = pipeline.follow(*by("file", {"token.file": file}))
    worker.wait_for_log("cannot read the token file")

    def renew_until_caught_up() -> bool:
        file.write_text(issuer.sign("sidecar", SHORT_LIFE) + "\n")
        return pipeline.is_at(table.head.commit)

    worker.wait_for("the load", renew_until_caught_up)
    second = issuer.sign("sidecar", 3600)
    file.write_bytes(f"\ufeff{second}\r\n".encode())
    worker.wait_for("the new token", lambda: logins[-1][1]["auth"] == f"Bearer {second}")
    assert_goes_on(worker, pipeline, table)


@pytest.mark.slow
def test_a_token_that_the_broker_refuses(pipeline: Pipeline, issuer: Issuer, tmp_path: Path) -> None:
    file = tmp_path / "token"
    file.write_text(issuer.sign("stranger", 3600, new_key()))
    failed = program.run("run", *pipeline.arguments, *by("file", {"token.file": file}), status=1)
    assert "the brokers refuse the login" in only_error(failed)
    assert "invalid_token" in only_error(failed)
    assert file.read_text() not in failed.stderr


@pytest.mark.slow
def test_a_worker_waits_while_the_broker_refuses_its_token(
    table: RecordedTable, pipeline: Pipeline, issuer: Issuer, client: Client
) -> None:
    client.life = SHORT_LIFE
    monitor = Monitor(pipeline, *by_oidc(issuer, client))
    catch_up(monitor.worker, pipeline, table)
    # This token is far from half of its life, so only its refusal can have it replaced.
    client.failure = Response.of_json({"access_token": issuer.sign("stranger", 3600, new_key())})
    monitor.until_unready("invalid_token")
    client.failure = None
    monitor.until_ready()
    assert_goes_on(monitor.worker, pipeline, table)


@pytest.mark.slow
def test_a_broken_handshake_is_no_refusal(
    table: RecordedTable, pipeline: Pipeline, issuer: Issuer, client: Client, proxy: Proxy
) -> None:
    with proxy.dropping(lambda request: request.api == Api.SASL_HANDSHAKE):
        worker = pipeline.follow(*by_oidc(issuer, client))
        worker.wait_for_log("handshake failed")
    catch_up(worker, pipeline, table)
    assert_goes_on(worker, pipeline, table)


@pytest.mark.slow
def test_a_mechanism_that_the_broker_lacks(pipeline: Pipeline) -> None:
    plain = {"sasl.mechanism": "PLAIN", "sasl.username": "ada", "sasl.password": "horse"}
    flags = kafka_options({"security.protocol": "SASL_PLAINTEXT", **plain})
    error = only_error(program.run("run", *pipeline.arguments, *flags, status=1))
    assert "the brokers refuse the login" in error
    assert "OAUTHBEARER" in error


def first_token(pipeline: Pipeline, logins: list, flags: list[str], env: Mapping[str, str]) -> str:
    worker = pipeline.start(["run", *pipeline.arguments, *flags], env)
    worker.wait_for("a login", lambda: logins)
    return logins[0][1]["auth"].removeprefix("Bearer ")


def aws_keys(empty_folder: Path) -> dict[str, str]:
    return {
        "AWS_ACCESS_KEY_ID": "AKIATEST",
        "AWS_SECRET_ACCESS_KEY": "test/secret+key",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(empty_folder / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(empty_folder / "none"),
    }


@pytest.mark.parametrize("session", ["", "IQoJb3/+session=="])
def test_the_msk_token_is_the_one_that_aws_makes(
    pipeline: Pipeline, logins: list, session: str, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    env = aws_keys(tmp_path) | {"AWS_SESSION_TOKEN": session}
    token = first_token(pipeline, logins, by("aws_msk_iam", {"aws.region": "eu-west-1"}), env)

    query = dict(parse_qsl(urlsplit(from_base64(token)).query))
    signed_at = datetime.strptime(query["X-Amz-Date"], "%Y%m%dT%H%M%SZ")
    assert abs(datetime.now(timezone.utc).replace(tzinfo=None) - signed_at).total_seconds() < 300
    assert query["User-Agent"].startswith("laketail/")
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: signed_at)
    monkeypatch.setattr(MSKAuthTokenProvider, "__get_user_agent__", lambda: query["User-Agent"])
    assert token == MSKAuthTokenProvider.generate_auth_token("eu-west-1")[0]


def test_an_issuer_with_a_private_authority(pipeline: Pipeline, logins: list, tmp_path: Path) -> None:
    identity = private_ca.issue(tmp_path)
    with stand_in.start(identity) as issuer:
        client = issuer.admit("laketail")
        flags = [*by_oidc(issuer, client), *kafka_options({"https.ca.location": identity.certificate})]
        assert first_token(pipeline, logins, flags, {}) in client.tokens


def test_the_msk_token_is_signed_by_the_role(pipeline: Pipeline, logins: list, tmp_path: Path) -> None:
    role = "arn:aws:iam::123456789012:role/writer"
    granted = (
        "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ASIAROLE</AccessKeyId>"
        "<SecretAccessKey>secret</SecretAccessKey><SessionToken>session</SessionToken>"
        "<Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>"
    )
    with HttpProxy(upstream="") as sts:
        sts.rule = lambda *_: Response(200, granted.encode())
        flags = by("aws_msk_iam", {"aws.region": "eu-west-1", "aws.role-arn": role})
        token = first_token(pipeline, logins, flags, aws_keys(tmp_path) | {"AWS_ENDPOINT_URL_STS": sts.url})
    assert dict(parse_qsl(sts.requests[0].body.decode()))["RoleArn"] == role
    query = dict(parse_qsl(urlsplit(from_base64(token)).query))
    assert query["X-Amz-Credential"].startswith("ASIAROLE/")


def test_googles_token_wraps_an_access_token(pipeline: Pipeline, logins: list, tmp_path: Path) -> None:
    with stand_in.google_user(tmp_path, "ya29.test") as env:
        nameless = program.run("run", *pipeline.arguments, *by("google", {}), env=env, status=2)
        assert "sasl.oauthbearer.google.principal" in only_error(nameless)
        token = first_token(pipeline, logins, by("google", {"google.principal": "ada@example.com"}), env)

    header, claims, access_token = map(from_base64, token.split("."))
    assert json.loads(header) == {"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"}
    claims = json.loads(claims)
    assert (claims["sub"], claims["scope"]) == ("ada@example.com", "kafka")
    assert claims["iat"] < claims["exp"]
    assert access_token == "ya29.test"


def test_a_google_key_is_exchanged_for_an_access_token(
    pipeline: Pipeline, logins: list, tmp_path: Path
) -> None:
    with stand_in.google_key(tmp_path, "ya29.test") as env:
        token = first_token(pipeline, logins, by("google", {}), env)
    _, claims, access_token = map(from_base64, token.split("."))
    assert access_token == "ya29.test"
    assert json.loads(claims)["sub"] == GOOGLE_ACCOUNT
