"""How a store is addressed: regions, endpoints, schemes, encryption and encodings."""

import base64
import gzip
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from e2e import program
from e2e.fixtures import OpenPipeline
from e2e.program import only_error
from lakes import clouds
from lakes.clouds import Stored, scope_of
from lakes.rules import storage_error
from lakes.stand_ins import KEY_ID, SECRET, reaching, serving
from lakes.warehouse import flags
from stack.http_proxy import Forward, Request, Response

ELSEWHERE = "ap-south-1"
SSE = "x-amz-server-side-encryption"


@pytest.fixture
def lake(tmp_path: Path) -> Iterator[Stored]:
    with clouds.stored(tmp_path, "s3://lake/orders") as stored:
        yield stored


def is_signed_for(region: str, request: Request) -> bool:
    """As botocore would sign it."""
    header = request.headers["authorization"]
    names = header.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    url = f"http://{request.headers['host']}{request.target}"
    same = AWSRequest(request.method, url, {name: request.headers[name] for name in names}, request.body)
    same.context["timestamp"] = request.headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials(KEY_ID, SECRET), "s3", region)
    return header.endswith(
        signer.signature(signer.string_to_sign(same, signer.canonical_request(same)), same)
    )


@pytest.mark.parametrize(
    ("status", "code"), [(301, "PermanentRedirect"), (400, "AuthorizationHeaderMalformed")]
)
def test_a_bucket_in_another_region(lake: Stored, status: int, code: str) -> None:
    def in_its_region(request: Request, forward: Forward) -> Response:
        if scope_of(request)[1] != ELSEWHERE:
            return replace(storage_error(status, code), headers={"x-amz-bucket-region": ELSEWHERE})
        return lake.bucket(request, forward) if is_signed_for(ELSEWHERE, request) else Response(403)

    lake.server.rule = in_its_region
    lake.assert_is_read(reaching(lake.server))
    assert [response.status for _, response in lake.server.exchanges].count(status) == 1

    lake.server.exchanges.clear()
    program.run(
        *lake.arguments(reaching(lake.server) | {"s3.cross-region-access-enabled": "false"}), status=1
    )
    assert ELSEWHERE not in {scope_of(request)[1] for request in lake.server.requests}


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_an_address_has_no_room_for_the_bucket(
    lake: Stored, monkeypatch: pytest.MonkeyPatch, variable: str
) -> None:
    properties = reaching(lake.server) | {"s3.path-style-access": "false"}
    monkeypatch.setenv(variable, properties.pop("s3.endpoint"))
    lake.assert_is_read(properties)
    assert all(request.path.startswith("/lake/") for request in lake.server.requests)


@pytest.mark.parametrize("scheme", ["oss", "cos"])
def test_a_store_that_speaks_s3_under_its_own_scheme(tmp_path: Path, scheme: str) -> None:
    with clouds.stored(tmp_path, f"{scheme}://lake/orders") as lake:
        assert "s3.endpoint" in lake.refusal({}, 2)
        lake.assert_is_read(reaching(lake.server))


def test_hdfs_is_not_taken_for_s3(lake: Stored) -> None:
    refused = program.run("scan", "hdfs://lake/orders", *flags(reaching(lake.server)), status=2)
    assert "not supported" in only_error(refused)
    assert not lake.server.exchanges


@pytest.mark.parametrize("account", ["onelake", "westus-onelake"])
def test_the_names_of_onelake(tmp_path: Path, account: str) -> None:
    location = f"abfss://lake@{account}.dfs.fabric.invalid/sales.Lakehouse/Tables/orders"
    with clouds.stored(tmp_path, location) as lake:
        token = {"adls.token": "token-5c1e77"}
        assert "adls.account-host" in lake.refusal(token, 2)
        host = lake.server.url.removeprefix("http://")
        lake.assert_is_read(token | {"adls.account-host": host, "adls.blob-storage-scheme": "http"})
        assert {request.headers["authorization"] for request in lake.server.requests} == {
            "Bearer token-5c1e77"
        }


def test_a_service_principal(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Part of one must not lead to the managed identity, whose address is the issuer's here."""
    granted = Response.of_json({"access_token": "of-principal", "expires_in": 3_600})
    with (
        clouds.stored(tmp_path, "abfss://lake@onelake.dfs.fabric.invalid/orders") as lake,
        serving(lambda *_: granted) as issuer,
    ):
        for name in "AZURE_AUTHORITY_HOST", "AZURE_MSI_ENDPOINT":
            monkeypatch.setenv(name, issuer.url)
        monkeypatch.setenv("AZURE_CLIENT_ID", "application")
        monkeypatch.setenv("AZURE_CLIENT_SECRET", "secret")
        host = {
            "adls.account-host": lake.server.url.removeprefix("http://"),
            "adls.blob-storage-scheme": "http",
        }
        assert "adls.tenant-id" in lake.refusal(host, 2)
        assert not issuer.exchanges
        monkeypatch.setenv("AZURE_TENANT_ID", "tenant")
        lake.assert_is_read(host)
    assert [request.path for request in issuer.requests] == ["/tenant/oauth2/v2.0/token"]
    assert {request.headers["authorization"] for request in lake.server.requests} == {"Bearer of-principal"}


def test_a_managed_identity_and_a_workload_identity(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Neither has a secret, and neither is taken for part of a service principal."""
    granted = Response.of_json({"access_token": "granted", "expires_in": 3_600, "expires_on": "4102444800"})
    with (
        clouds.stored(tmp_path, "abfss://lake@shop.dfs.core.windows.invalid/orders") as lake,
        serving(lambda *_: granted) as issuer,
    ):
        host = {
            "adls.account-host": lake.server.url.removeprefix("http://"),
            "adls.blob-storage-scheme": "http",
        }
        monkeypatch.delenv("IDENTITY_ENDPOINT", raising=False)
        monkeypatch.setenv("AZURE_MSI_ENDPOINT", f"{issuer.url}/managed")
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", f"{issuer.url}/")
        monkeypatch.setenv("AZURE_CLIENT_ID", "application")
        lake.assert_is_read(host)
        (tmp_path / "token").write_text("of-the-pod")
        monkeypatch.setenv("AZURE_FEDERATED_TOKEN_FILE", str(tmp_path / "token"))
        monkeypatch.setenv("AZURE_TENANT_ID", "tenant")
        lake.assert_is_read(host)
    managed, workload = issuer.requests
    assert (managed.path, managed.query["client_id"]) == ("/managed", "application")
    assert workload.path == "/tenant/oauth2/v2.0/token"
    assert clouds.form_of(workload)["client_assertion"] == "of-the-pod"


def test_an_object_that_is_stored_compressed_comes_as_it_is(lake: Stored) -> None:
    """Its name tells the reader to decompress it, so the transport must not."""
    key = "orders/metadata/00009-packed.gz.metadata.json"
    plain = lake.bucket.file(lake.table.iceberg.metadata_location.removeprefix("s3://lake/"))
    lake.bucket.file(key).write_bytes(gzip.compress(plain.read_bytes()))

    def labelled(request: Request, forward: Forward) -> Response:
        response = lake.bucket(request, forward)
        label = {"content-encoding": "gzip"} if request.path.endswith(key) else {}
        return replace(response, headers=response.headers | label)

    lake.server.rule = labelled
    assert (
        program.json_lines("scan", f"s3://lake/{key}", *flags(reaching(lake.server))) == lake.table.head.rows
    )
    assert not any("gzip" in request.headers.get("accept-encoding", "") for request in lake.server.requests)


@pytest.mark.parametrize(
    ("kind", "key", "expected"),
    [
        ("s3", "", {SSE: "AES256"}),
        ("kms", "", {SSE: "aws:kms"}),
        ("KMS", "alias/lake", {SSE: "aws:kms", f"{SSE}-aws-kms-key-id": "alias/lake"}),
        ("dsse-kms", "alias/lake", {SSE: "aws:kms:dsse", f"{SSE}-aws-kms-key-id": "alias/lake"}),
    ],
)
def test_the_file_of_a_pin_is_encrypted(
    lake: Stored, open_pipeline: OpenPipeline, kind: str, key: str, expected: dict[str, str]
) -> None:
    properties = reaching(lake.server) | {"s3.sse.type": kind} | ({"s3.sse.key": key} if key else {})
    source = [lake.table.name, "--catalog", lake.bucket.catalog_uri, *flags(properties)]
    open_pipeline(source, lake.table.name).once("--pin")
    assert "PUT" in {request.method for request in lake.server.requests}
    for request in lake.server.requests:
        sent = {name: value for name, value in request.headers.items() if name.startswith(SSE)}
        assert sent == (expected if request.method == "PUT" else {})


def test_a_customers_key_is_sent_to_read(lake: Stored) -> None:
    assert "s3.sse.type" in lake.refusal(reaching(lake.server) | {"s3.sse.type": "aes"}, 2)
    key = bytes(range(32))
    encoded, digest = (base64.b64encode(value).decode() for value in (key, hashlib.md5(key).digest()))
    lake.assert_is_read(reaching(lake.server) | {"s3.sse.type": "custom", "s3.sse.key": encoded})
    for request in lake.server.requests:
        assert request.headers[f"{SSE}-customer-key"] == encoded
        assert request.headers[f"{SSE}-customer-key-md5"] == digest


def test_glue_is_asked_again_when_it_throttles(lake: Stored) -> None:
    parameters = {"table_type": "ICEBERG", "metadata_location": lake.table.iceberg.metadata_location}
    throttled = Response.of_json({"__type": "ThrottlingException", "message": "Rate exceeded"}, 400)
    answers = [throttled, throttled]
    table = Response.of_json({"Table": {"Name": "orders", "Parameters": parameters}})
    with serving(lambda *_: answers.pop() if answers else table) as glue:
        login = {"glue.endpoint": glue.url, "glue.access-key-id": KEY_ID, "glue.secret-access-key": SECRET}
        scan = ["scan", "sales.orders", "--catalog", "glue", *flags(reaching(lake.server) | login)]
        assert program.json_lines(*scan) == lake.table.head.rows
        assert not answers
        glue.rule = lambda *_: throttled
        assert "ThrottlingException" in only_error(program.run(*scan, status=1))


def test_a_jdbc_uri_for_sqlite(lake: Stored) -> None:
    path = lake.bucket.catalog_uri.removeprefix("sqlite:///")
    for uri in f"jdbc:sqlite:{path}", f"jdbc:sqlite:file:{path}?journal_mode=WAL":
        scan = ["scan", lake.table.name, "--catalog", uri, *flags(reaching(lake.server))]
        assert program.json_lines(*scan) == lake.table.head.rows
