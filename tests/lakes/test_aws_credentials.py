"""Each source of AWS credentials signs when it is the one configured, and none signs in its place."""

import hashlib
import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from e2e import program
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from lakes import clouds
from lakes.clouds import CONTAINER_TOKEN, ROLE, SSO_TOKEN, Stored, form_of, scope_of, timestamp
from lakes.following import assert_ends_exact, catch_up, change, load
from lakes.rules import storage_error
from lakes.stand_ins import reaching, serving
from lakes.warehouse import Warehouse, flags
from stack.http_proxy import Forward, HttpProxy, Request, Response
from stack.minio import ACCESS_KEY, Minio
from stack.ports import HOST

BRIEF_SECONDS = 4
BASE_KEYS = "aws_access_key_id = base\naws_secret_access_key = base-secret\n"
GIVEN_KEYS = {"s3.access-key-id": "base", "s3.secret-access-key": "base-secret"}
START_URL = "https://sso.example/start"


@dataclass(frozen=True)
class Machine:
    """An instance with a role of its own, which only a test with no other credentials may see used."""

    lake: Stored
    issuer: HttpProxy
    home: Path
    patch: pytest.MonkeyPatch

    def set(self, **variables: str) -> None:
        for name, value in variables.items():
            self.patch.setenv(name, value)

    def write(self, name: str, text: str) -> str:
        file = self.home / ".aws" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        return str(file)

    def signer(self, properties: dict[str, str] | None = None) -> str:
        """The one key that a scan is signed with."""
        self.lake.server.exchanges.clear()
        self.lake.assert_is_read({"s3.endpoint": self.lake.server.url, **(properties or {})})
        [key] = {scope_of(request)[0] for request in self.lake.server.requests}
        tokens = {request.headers.get("x-amz-security-token") for request in self.lake.server.requests}
        assert tokens == {None if key in ("", "base", "environment") else f"{key}-token"}
        assert self.was_instance_asked() == (key == "instance")
        return key

    def refusal(self, status: int, properties: dict[str, str] | None = None) -> str:
        self.lake.server.exchanges.clear()
        printed = self.lake.refusal({"s3.endpoint": self.lake.server.url, **(properties or {})}, status)
        assert not self.was_instance_asked()
        assert "-secret" not in printed.replace("s3.secret", "")
        return printed

    def was_instance_asked(self) -> bool:
        return any(request.path.startswith("/latest") for request in self.issuer.requests)


@pytest.fixture(scope="module")
def lake(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stored]:
    with clouds.stored(tmp_path_factory.mktemp("aws"), "s3://lake/orders") as stored:
        yield stored


@pytest.fixture
def machine(lake: Stored, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Machine]:
    with serving(clouds.issue) as issuer:
        machine = Machine(lake, issuer, tmp_path, monkeypatch)
        services = ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL_SSO", "AWS_ENDPOINT_URL_SSO_OIDC"]
        machine.set(**dict.fromkeys([*services, "AWS_EC2_METADATA_SERVICE_ENDPOINT"], issuer.url))
        machine.set(HOME=str(tmp_path))
        for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)
        yield machine


def test_the_order_of_the_sources(machine: Machine) -> None:
    machine.write("config", "[default]\nregion = eu-west-3\n")
    assert machine.signer() == "instance"
    assert {scope_of(request)[1] for request in machine.lake.server.requests} == {"eu-west-3"}
    machine.issuer.exchanges.clear()

    machine.set(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{machine.issuer.url}/container")
    machine.set(AWS_CONTAINER_AUTHORIZATION_TOKEN=CONTAINER_TOKEN)
    assert machine.signer() == "container"
    machine.set(AWS_WEB_IDENTITY_TOKEN_FILE=machine.write("token", "web-identity"), AWS_ROLE_ARN=ROLE)
    assert machine.signer() == "web"
    assert form_of(machine.issuer.requests[-1])["WebIdentityToken"] == "web-identity"
    machine.write("credentials", f"[default]\n{BASE_KEYS}")
    assert machine.signer() == "base"
    machine.set(AWS_ACCESS_KEY_ID="environment\n", AWS_SECRET_ACCESS_KEY="environment-secret\n")
    assert machine.signer() == "environment"
    assert machine.signer({"client.profile-name": "default"}) == "base"
    assert machine.signer(GIVEN_KEYS) == "base"
    assert machine.signer({"s3.anonymous": "true"}) == ""


def test_the_instance_is_not_asked_when_that_is_forbidden(machine: Machine) -> None:
    machine.set(AWS_EC2_METADATA_DISABLED="true")
    assert "no AWS credentials" in machine.refusal(2)
    machine.write("config", f"[default]\nrole_arn = {ROLE}\ncredential_source = Ec2InstanceMetadata\n")
    assert "AWS_EC2_METADATA_DISABLED" in machine.refusal(1)


def test_a_container_with_a_token_file(machine: Machine) -> None:
    machine.set(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{machine.issuer.url}/container")
    assert "container's role" in machine.refusal(1)
    machine.set(AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=machine.write("token", CONTAINER_TOKEN))
    assert machine.signer() == "container"


def test_a_container_whose_agent_is_not_on_a_loopback_address(machine: Machine) -> None:
    """The unspecified address leads to the issuer too, but the SDK takes it for another host's."""
    machine.set(no_proxy="*", NO_PROXY="*")
    agent = machine.issuer.url.replace(HOST, "0.0.0.0")
    machine.set(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{agent}/container")
    machine.set(AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=machine.write("token", "wrong-secret"))
    assert "403" in machine.refusal(1)
    machine.write("token", CONTAINER_TOKEN)
    assert machine.signer() == "container"


def test_an_instance_with_the_first_version_of_the_metadata_service(machine: Machine) -> None:
    machine.issuer.rule = lambda request, forward: (
        Response(403) if request.method == "PUT" else clouds.issue(request, forward)
    )
    machine.set(AWS_IMDSV1_FALLBACK="true", AWS_EC2_METADATA_DISABLED="true")
    assert "no AWS credentials" in machine.refusal(2)
    machine.patch.delenv("AWS_EC2_METADATA_DISABLED")
    assert machine.signer() == "instance"


def test_a_folder_in_place_of_a_file_holds_no_profile(machine: Machine) -> None:
    (machine.home / ".aws/config").mkdir(parents=True)
    machine.write("credentials", f"[default]\n{BASE_KEYS}")
    assert machine.signer() == "base"


@pytest.mark.parametrize("source", ["lake", "keys"])
def test_the_role_of_a_profile(machine: Machine, source: str) -> None:
    machine.write(
        "config", f"[profile lake]\nrole_arn = {ROLE}\nsource_profile = {source}\nexternal_id = e\n"
    )
    machine.write("credentials", f"[{source}]\n{BASE_KEYS}")
    machine.set(AWS_PROFILE="lake")
    assert machine.signer() == "role"
    [asked] = machine.issuer.requests
    assert (scope_of(asked)[0], form_of(asked)["ExternalId"]) == ("base", "e")


def test_the_role_of_the_properties(machine: Machine) -> None:
    java = {"arn": ROLE, "external-id": "e", "session-name": "s", "timeout-sec": "900", "tags.team": "data"}
    java |= {"region": "eu-west-3"}
    assert machine.signer(GIVEN_KEYS | {f"client.assume-role.{key}": java[key] for key in java}) == "role"
    [asked] = machine.issuer.requests
    expected = {"ExternalId": "e", "RoleSessionName": "s", "DurationSeconds": "900"}
    assert form_of(asked).items() >= (expected | {"Tags.member.1.Key": "team"}).items()
    assert scope_of(asked) == ("base", "eu-west-3")

    assert machine.signer(GIVEN_KEYS | {"s3.role-arn": ROLE, "s3.role-session-name": "py"}) == "role"
    assert form_of(machine.issuer.requests[-1])["RoleSessionName"] == "py"


def test_a_role_that_is_refused(machine: Machine) -> None:
    refused = {"client.role-arn": f"{ROLE}-of-another", "s3.session-token": "token-d41b07"}
    printed = machine.refusal(1, GIVEN_KEYS | refused)
    assert all(word in printed for word in ("reader-of-another", "AccessDenied", "Not allowed"))
    machine.write("credentials", f"[keys]\n{BASE_KEYS}aws_session_token = token-d41b07\n")
    machine.write("config", f"[default]\nrole_arn = {ROLE}-of-another\nsource_profile = keys\n")
    printed += machine.refusal(1)
    assert "d41b07" not in printed


def test_a_catalog_chooses_no_role(machine: Machine) -> None:
    """Nor is the user's role assumed with the keys that it vends."""
    lake = machine.lake
    location = lake.table.iceberg.metadata_location
    metadata = json.loads(lake.bucket.file(location.removeprefix("s3://lake/")).read_text())

    def signers(vended: dict[str, str], own: dict[str, str]) -> set[str]:
        table = {"metadata-location": location, "metadata": metadata, "config": vended}
        lake.server.exchanges.clear()
        with serving(
            lambda request, _: Response.of_json(table if "/tables/" in request.path else {})
        ) as rest:
            properties = flags({"s3.endpoint": lake.server.url, **own})
            assert (
                program.json_lines("scan", "a.b", "--catalog", rest.url, *properties) == lake.table.head.rows
            )
        return {scope_of(request)[0] for request in lake.server.requests}

    for role in {"client.assume-role.arn": ROLE}, {"s3.role-arn": ROLE}:
        assert signers(role, GIVEN_KEYS) == {"base"}
        assert signers(GIVEN_KEYS, role) == {"base"}
    assert not machine.issuer.exchanges


@pytest.mark.parametrize("has_session", [True, False], ids=["session", "legacy"])
def test_sso(machine: Machine, has_session: bool) -> None:
    portal = f"sso_start_url = {START_URL}\nsso_region = eu-west-3\n"
    account = "[default]\nsso_account_id = 000000000000\nsso_role_name = Reader\n"
    machine.write("config", account + ("sso_session = work\n[sso-session work]\n" * has_session) + portal)
    assert '"default"' in machine.refusal(1)

    # Where `aws sso login` leaves its token.
    name = hashlib.sha1(("work" if has_session else START_URL).encode()).hexdigest()
    login = {
        "accessToken": SSO_TOKEN,
        "expiresAt": timestamp(3_600),
        "region": "eu-west-3",
        "startUrl": START_URL,
    }
    machine.write(f"sso/cache/{name}.json", json.dumps(login))
    assert machine.signer() == "sso"
    assert machine.issuer.requests[-1].query == {"account_id": "000000000000", "role_name": "Reader"}


def test_a_credential_process(machine: Machine) -> None:
    output = machine.write("output.json", json.dumps({"Version": 1, **clouds.keys_of("process")}))
    machine.write("config", f"[default]\ncredential_process = cat '{output}'\n")
    assert machine.signer() == "process"
    Path(output).unlink()
    assert "output.json" in machine.refusal(1)


@pytest.mark.parametrize(
    ("profile", "config", "named"),
    [
        ("lake", f"[default]\n{BASE_KEYS}", 'no AWS profile "lake"'),
        ("lake", "[profile lake]\nregion = eu-west-3\n", "no keys, role or login"),
        ("", f"[default]\nrole_arn = {ROLE}\nsource_profile = gone\n", "gone"),
        ("", f"[default]\nrole_arn = {ROLE}\n{BASE_KEYS}", "source_profile"),
        ("", "[default]\naws_access_key_id = base\n", "aws_secret_access_key"),
        ("", "[default]\naws_secret_access_key: base-secret\n", "line 2"),
        ("", f"# No heading.\n{BASE_KEYS}", "line 2"),
    ],
    ids=["missing", "empty", "missing source", "no source", "half the keys", "not valid", "no heading"],
)
def test_a_broken_profile_is_not_passed_over(machine: Machine, profile: str, config: str, named: str) -> None:
    machine.write("config", config)
    machine.set(AWS_PROFILE=profile)
    assert named in machine.refusal(2)
    assert machine.signer(GIVEN_KEYS) == "base"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("credentials", f"\ufeff[lake]\n{BASE_KEYS}\n".replace("\n", "\r\n")),
        ("credentials", f"[profile lake]\n{BASE_KEYS}"),
        ("config", f"[lake] # for the lake\n{BASE_KEYS}"),
        ("config", f"[profile lake]\ns3 =\n  aws_access_key_id = inner\n{BASE_KEYS}".replace("\n", "\n  ")),
        ("credentials", f"output = json\n[other]\n// old keys\n=====\n[lake]\n{BASE_KEYS}EOF\n"),
    ],
    ids=["from Windows", "with a prefix", "without a prefix", "indented", "with stray lines"],
)
def test_files_as_people_write_them(machine: Machine, file: str, text: str) -> None:
    machine.write(file, text)
    assert machine.signer({"s3.profile-name": "lake"}) == "base"


def lasting(seconds: float, response: Response) -> Response:
    """An answer of STS, with another life for its keys."""
    expiry = f"<Expiration>{timestamp(seconds)}<".encode()
    return replace(response, body=re.sub(b"<Expiration>.*?<", expiry, response.body))


def sts_refusal() -> Response:
    """What STS answers to a good token too, while it cannot reach the token's issuer."""
    error = "<Error><Code>InvalidIdentityToken</Code><Message>No verification key</Message></Error>"
    return Response(400, f"<ErrorResponse>{error}</ErrorResponse>".encode())


def test_a_worker_outlives_an_outage_of_sts(machine: Machine, open_pipeline: OpenPipeline) -> None:
    """Each poll of Glue is signed, so the worker goes on asking for keys."""
    table = machine.lake.bucket.create("s3://lake/followed", "followed")
    table.append(orders([1]))

    def get_table(*_: object) -> Response:
        parameters = {"table_type": "ICEBERG", "metadata_location": locations[-1]}
        return Response.of_json({"Table": {"Name": "followed", "Parameters": parameters}})

    def issue_briefly(request: Request, forward: Forward) -> Response:
        return lasting(2 * BRIEF_SECONDS, clouds.issue(request, forward))

    locations = [table.iceberg.metadata_location]
    machine.set(AWS_WEB_IDENTITY_TOKEN_FILE=machine.write("token", "web-identity"), AWS_ROLE_ARN=ROLE)
    machine.issuer.rule = issue_briefly
    with serving(get_table) as glue:
        properties = flags(reaching(machine.lake.server) | {"glue.endpoint": glue.url})
        pipeline = open_pipeline([table.name, "--catalog", "glue", *properties], table.name)
        worker = pipeline.follow()
        catch_up(worker, pipeline, table)

        machine.issuer.rule = lambda *_: sts_refusal()
        worker.wait_for_log("serve until they expire")
        worker.wait_for(
            "the keys to expire",
            lambda: any(
                "InvalidIdentityToken" in line and "serve until" not in line
                for line in worker.log.splitlines()
            ),
        )
        machine.issuer.rule = clouds.issue
        table.append(orders([2]))
        locations.append(table.iceberg.metadata_location)
        assert_ends_exact(worker, pipeline, table)
    assert {scope_of(request)[0] for request in glue.requests} == {"web"}


def test_a_role_is_renewed_at_minio(
    minio: Minio,
    sqlite: Warehouse,
    storage_proxy: HttpProxy,
    open_pipeline: OpenPipeline,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    """MinIO's keys last 15 minutes at least, so the proxy announces and enforces a shorter life."""
    expiries: dict[str, float] = {}

    def brief(request: Request, forward: Forward) -> Response:
        if request.method != "POST":
            is_valid = time.time() < expiries.get(scope_of(request)[0], 0)
            return forward(request) if is_valid else storage_error(400, "ExpiredToken")
        response = forward(request)
        [key] = re.findall("<AccessKeyId>(.*?)<", response.body.decode())
        expiries[key] = time.time() + BRIEF_SECONDS
        return lasting(BRIEF_SECONDS, response)

    storage_proxy.rule = brief
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", storage_proxy.url)
    role = {"client.assume-role.arn": ROLE, "s3.endpoint": storage_proxy.url}
    table = sqlite.create()
    pipeline = open_pipeline(replace(sqlite, properties=minio.properties | role).source(table), table.name)
    worker = load(pipeline, table)
    expiry = max(expiries.values())
    worker.wait_for("the keys to expire", lambda: time.time() > expiry)
    change(table)
    assert_ends_exact(worker, pipeline, table)

    reads = [(request, response) for request, response in storage_proxy.exchanges if request.method != "POST"]
    assert ACCESS_KEY not in {scope_of(request)[0] for request, _ in reads}
    assert len({scope_of(request)[0] for request, response in reads if response.status == 206}) > 1
    assert len(expiries) < len(reads)
