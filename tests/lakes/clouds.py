"""Stand-ins for the services that hand out AWS's credentials, and a table whose bucket notes who reads."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from e2e import program
from e2e.lake import RecordedTable, orders
from lakes.stand_ins import Bucket, serving
from lakes.warehouse import flags
from stack.http_proxy import Forward, HttpProxy, Request, Response

ROLE = "arn:aws:iam::000000000000:role/reader"
SSO_TOKEN = "sso-token-90c3d1"
CONTAINER_TOKEN = "container-token-47aa02"


def scope_of(request: Request) -> tuple[str, str]:
    """The key and the region of its signature, which are empty if it has none."""
    found = re.search(r"Credential=([^/]+)/\d+/([^/]+)/", request.headers.get("authorization", ""))
    return (found[1], found[2]) if found else ("", "")


def form_of(request: Request) -> dict[str, str]:
    return dict(parse_qsl(request.body.decode()))


def timestamp(seconds_from_now: float) -> str:
    return datetime.fromtimestamp(time.time() + seconds_from_now, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def keys_of(name: str) -> dict[str, str]:
    secrets = {"SecretAccessKey": f"{name}-secret", "SessionToken": f"{name}-token"}
    return {"AccessKeyId": name, **secrets, "Expiration": timestamp(3_600)}


def issue(request: Request, _: Forward) -> Response:
    """STS, the SSO portal, a container's agent and an instance's metadata. Each has a key named after it."""
    if request.path == "/federation/credentials":
        if request.headers.get("x-amz-sso_bearer_token") != SSO_TOKEN:
            return Response(401, headers={"x-amzn-errortype": "UnauthorizedException"})
        keys: dict[str, Any] = {name[0].lower() + name[1:]: value for name, value in keys_of("sso").items()}
        return Response.of_json({"roleCredentials": keys | {"expiration": int(time.time() + 3_600) * 1000}})
    if request.path == "/container":
        is_known = request.headers.get("authorization") == CONTAINER_TOKEN
        return _with_token(keys_of("container")) if is_known else Response(403)
    if request.path == "/latest/api/token":
        return Response(200, b"session", {"x-aws-ec2-metadata-token-ttl-seconds": "21600"})
    if request.path.startswith("/latest/meta-data/iam/security-credentials/"):
        return Response(200, b"machine") if request.path.endswith("/") else _with_token(keys_of("instance"))
    return _assume(request)


def _with_token(keys: dict[str, str]) -> Response:
    return Response.of_json({"Code": "Success", "Token": keys.pop("SessionToken"), **keys})


def _assume(request: Request) -> Response:
    form = form_of(request)
    if form["RoleArn"] != ROLE:
        # STS quotes what it was sent when a signature is wrong.
        message = f"Not allowed\n\nThe request was {request.headers.get('x-amz-security-token')}"
        error = f"<Error><Code>AccessDenied</Code><Message>{message}</Message></Error>"
        return Response(403, f"<ErrorResponse>{error}</ErrorResponse>".encode())
    action = form["Action"]
    keys = keys_of("role" if action == "AssumeRole" else "web")
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
    result = f"<{action}Result><Credentials>{inner}</Credentials></{action}Result>"
    return Response(200, f"<{action}Response>{result}</{action}Response>".encode())


@dataclass(frozen=True)
class Stored:
    """A table with a few rows, and the server of its bucket."""

    bucket: Bucket
    table: RecordedTable
    server: HttpProxy

    def arguments(self, properties: Mapping[str, str]) -> list[str]:
        return ["scan", self.table.iceberg.metadata_location, "--log-level", "debug", *flags(properties)]

    def assert_is_read(self, properties: Mapping[str, str]) -> None:
        assert program.json_lines(*self.arguments(properties)) == self.table.head.rows

    def refusal(self, properties: Mapping[str, str], status: int) -> str:
        """All that is printed, when there is one error and the bucket is asked nothing."""
        done = program.run(*self.arguments(properties), status=status)
        assert program.only_error(done)
        assert not self.server.exchanges
        return done.stderr


@contextmanager
def stored(folder: Path, location: str) -> Iterator[Stored]:
    bucket = Bucket(folder / "bucket")
    with closing(bucket.catalog), serving(bucket) as server:
        table = bucket.create(location)
        table.append(orders([1, 2]))
        yield Stored(bucket, table, server)
