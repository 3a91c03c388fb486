"""A stand-in for a Confluent schema registry, inside this process. It judges no schema."""

import base64
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from stack.http_proxy import HttpProxy, Request, Response
from stack.tls import Identity


@dataclass
class Registry:
    url: str
    # `user:password`, if it asks for one.
    login: str | None = None
    # Judges each request's headers.
    admits: Callable[[dict[str, str]], bool] = lambda _: True
    # While set, nothing may be registered, not even a schema that is there.
    is_read_only: bool = False
    # While set, every new schema is refused for this reason.
    refusal: str | None = None
    # While set, every request is answered with 503.
    is_down: bool = False
    turned_away: int = 0
    versions: dict[str, list[str]] = field(default_factory=dict)
    _schemas: list[str] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def schema(self, number: int) -> str:
        return self._schemas[number - 1]

    def replace(self, schemas: list[str]) -> None:
        """It becomes a registry that has these under the ids from 1, and no subject."""
        with self._lock:
            self.versions = {}
            self._schemas = list(schemas)

    def answer(self, request: Request) -> Response:
        with self._lock:
            if self.is_down:
                self.turned_away += 1
                return _error(503, "Service unavailable")
            if self.login and request.headers.get("authorization") != _basic(self.login):
                return _error(401, "Unauthorized")
            if not self.admits(request.headers):
                return _error(401, f"Unknown token in {request.headers.get('authorization')}")
            match request.method, request.path.split("/")[1:]:
                case "POST", ["subjects", subject]:
                    return self._find(unquote(subject), json.loads(request.body)["schema"])
                case "POST", ["subjects", _, "versions"] if self.is_read_only:
                    return _error(403, "User is denied operation Write on Subject")
                case "POST", ["subjects", subject, "versions"]:
                    return self._register(unquote(subject), json.loads(request.body)["schema"])
                case "GET", ["subjects", subject, "versions", "latest"] if unquote(subject) in self.versions:
                    return Response.of_json({"schema": self.versions[unquote(subject)][-1]})
                case "GET", ["subjects"]:
                    return Response.of_json(list(self.versions))
                case "GET", ["schemas", "ids", number] if 0 < int(number) <= len(self._schemas):
                    return Response.of_json({"schema": self.schema(int(number))})
            return _error(404, "Not found")

    def _find(self, subject: str, schema: str) -> Response:
        if schema not in self.versions.get(subject, []):
            return _error(404, "Schema not found")
        return Response.of_json({"subject": subject, "id": self._schemas.index(schema) + 1, "schema": schema})

    def _register(self, subject: str, schema: str) -> Response:
        if schema not in self.versions.get(subject, []):
            if self.refusal:
                return _error(409, self.refusal)
            self.versions.setdefault(subject, []).append(schema)
        if schema not in self._schemas:
            self._schemas.append(schema)
        return Response.of_json({"id": self._schemas.index(schema) + 1})


def _basic(login: str) -> str:
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def _error(status: int, message: str) -> Response:
    return Response.of_json({"error_code": status, "message": message}, status)


@contextmanager
def start(
    identity: Identity | None = None, login: str | None = None, client_ca: Path | None = None
) -> Iterator[Registry]:
    server = HttpProxy(upstream="", identity=identity, client_ca=client_ca)
    registry = Registry(server.url, login)
    server.rule = lambda request, _: registry.answer(request)
    with server:
        yield registry
