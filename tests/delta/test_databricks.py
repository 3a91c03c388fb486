"""What Unity Catalog's open-source server does not do, played by a stand-in in front of real MinIO."""

import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

import pytest

from delta.table import KEY, RecordedDelta
from e2e import program
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from e2e.program import only_error
from lakes.following import assert_ends_exact, change, load
from lakes.issuers import CREDENTIAL
from lakes.rules import storage_error
from lakes.stand_ins import serving
from lakes.warehouse import flags
from stack.http_proxy import Forward, HttpProxy, Request, Response
from stack.minio import Minio

API = "/api/2.1/unity-catalog"


class Workspace:
    """Serves one table under any name. `extra` goes into its description."""

    def __init__(self, table: RecordedDelta, minio: Minio) -> None:
        self.extra: dict[str, Any] = {}
        self.may_vend = True
        self.delta_reply: dict[str, Any] | None = None
        self.keys_last_seconds = 3_600.0
        self.session_tokens: list[str] = []
        self._table, self._minio = table, minio

    def __call__(self, request: Request, forward: Forward) -> Response:
        if request.path == "/oidc/v1/token" and dict(parse_qsl(request.body.decode()))["scope"] == "all-apis":
            return Response.of_json({"access_token": "workspace-token", "expires_in": 3_600})
        if request.headers.get("authorization") != "Bearer workspace-token":
            return Response.of_json({"error_code": "UNAUTHENTICATED"}, 401)
        if request.path.startswith(f"{API}/tables/"):
            info = {"table_id": "1", "data_source_format": "DELTA", "storage_location": self._table.location}
            return Response.of_json(info | self.extra)
        if request.path.startswith(f"{API}/delta/v1/") and self.delta_reply:
            return Response.of_json(self.delta_reply)
        if request.path != f"{API}/temporary-table-credentials":
            return Response.of_json({"error_code": "ENDPOINT_NOT_FOUND"}, 404)
        if not self.may_vend:
            return Response.of_json({"error_code": "PERMISSION_DENIED", "message": "no EXTERNAL USE"}, 403)
        keys = {key[3:].replace("-", "_"): value for key, value in self._minio.read_only_keys().items()}
        self.session_tokens.append(keys["session_token"])
        expiry = int((time.time() + self.keys_last_seconds) * 1000)
        return Response.of_json({"aws_temp_credentials": keys, "expiration_time": expiry})


@pytest.fixture
def workspace(in_s3: RecordedDelta, minio: Minio) -> Workspace:
    return Workspace(in_s3, minio)


@pytest.fixture
def source(workspace: Workspace, in_s3: RecordedDelta, storage_proxy: HttpProxy) -> Iterator[list[str]]:
    properties = flags({"credential": CREDENTIAL, "s3.endpoint": storage_proxy.url})
    with serving(workspace) as server:
        yield [f"main.{in_s3.name}", "--catalog", f"unity+{server.url}", *properties]


def test_keys_are_renewed_before_they_expire_and_when_refused(
    workspace: Workspace,
    source: list[str],
    in_s3: RecordedDelta,
    storage_proxy: HttpProxy,
    open_pipeline: OpenPipeline,
) -> None:
    workspace.keys_last_seconds = 1
    pipeline = open_pipeline([*source, *KEY], source[0])
    worker = load(pipeline, in_s3)
    workspace.keys_last_seconds = 3_600
    vended = len(workspace.session_tokens)
    worker.wait_for("a renewal", lambda: len(workspace.session_tokens) > vended)
    revoked = set(workspace.session_tokens)

    def guard(request: Request, forward: Forward) -> Response:
        is_revoked = request.headers["x-amz-security-token"] in revoked
        return storage_error(400, "ExpiredToken") if is_revoked else forward(request)

    storage_proxy.rule = guard
    change(in_s3)
    assert_ends_exact(worker, pipeline, in_s3)


def test_a_worker_waits_out_a_refusal_to_vend_again(
    workspace: Workspace, source: list[str], in_s3: RecordedDelta, open_pipeline: OpenPipeline
) -> None:
    """A new id in the catalog has the table opened again, and the worker has no keys of its own."""
    pipeline = open_pipeline([*source, *KEY], source[0])
    worker = load(pipeline, in_s3)
    workspace.may_vend = False
    workspace.extra = {"table_id": "2"}
    worker.wait_for_log("no EXTERNAL USE")
    change(in_s3)
    workspace.may_vend = True
    assert_ends_exact(worker, pipeline, in_s3)


@pytest.mark.parametrize("listed", [[2, 1], [3, 1]], ids=["cut short", "with a hole"])
def test_a_list_of_commits_that_skips_a_version(
    workspace: Workspace, source: list[str], listed: list[int]
) -> None:
    workspace.extra = {"properties": {"delta.feature.catalogManaged": "supported"}}
    commits = [{"version": version, "file-name": f"{version:020}.a.json"} for version in listed]
    workspace.delta_reply = {"metadata": {"table-uuid": "1"}, "commits": commits, "latest-table-version": 3}
    assert "lacks some up to version 3" in only_error(program.run("scan", *source, status=1))


def test_the_users_own_keys_serve_where_none_are_vended(
    workspace: Workspace, source: list[str], in_s3: RecordedDelta, minio: Minio
) -> None:
    in_s3.append(orders([1]))
    workspace.may_vend = False
    assert program.json_lines("scan", *source, *flags(minio.read_only_keys())) == in_s3.head.rows
    assert "no EXTERNAL USE" in program.run("scan", *source, status=2).stderr


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        ({"row_filter": {"function_name": "main.sales.only_eu"}}, "row filter"),
        ({"columns": [{"name": "id"}, {"name": "customer", "mask": {"function_name": "f"}}]}, "column mask"),
        ({"properties": {"delta.feature.catalogManaged": "supported"}}, "catalogManaged"),
        ({"table_type": "VIEW", "data_source_format": None, "storage_location": None}, "VIEW"),
    ],
)
def test_what_the_files_alone_do_not_show_is_refused(
    workspace: Workspace, source: list[str], in_s3: RecordedDelta, extra: Any, named: str
) -> None:
    in_s3.append(orders([1]))
    workspace.extra = extra
    refused = program.run("scan", *source, status=1)
    assert named in only_error(refused)
    assert refused.stdout == ""


def test_a_table_with_no_log_yet(source: list[str], in_s3: RecordedDelta) -> None:
    assert in_s3.location in only_error(program.run("scan", *source, status=2))
