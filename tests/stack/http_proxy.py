"""An HTTP proxy on loopback that records each exchange, and lets a test answer in the server's place."""

import json
import ssl
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from stack.ports import HOST
from stack.tls import Identity

_PER_HOP = {"connection", "keep-alive", "transfer-encoding"}


@dataclass(frozen=True)
class Request:
    """Header names are in lower case, here and in a response."""

    method: str
    target: str
    headers: dict[str, str]
    body: bytes
    arrived: float = field(default_factory=time.monotonic)

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    # Only half of the body is sent. Then the connection is closed, or held open until the proxy ends.
    cut: bool = False
    stalled: bool = False

    @staticmethod
    def of_json(value: object, status: int = 200) -> "Response":
        return Response(status, json.dumps(value).encode(), {"content-type": "application/json"})

    def json(self) -> Any:
        return json.loads(self.body)

    def with_json(self, value: object) -> "Response":
        return replace(self, body=json.dumps(value).encode())


Forward = Callable[[Request], Response]
Rule = Callable[[Request, Forward], Response]


class HttpProxy:
    """`rule` decides every answer. The `Host` header is passed on as it came, so that signatures hold."""

    def __init__(
        self, upstream: str, identity: Identity | None = None, client_ca: Path | None = None
    ) -> None:
        self.rule: Rule = lambda request, forward: forward(request)
        self.exchanges: list[tuple[Request, Response]] = []
        self._upstream = urlsplit(upstream).netloc
        self._server = _Server(self)
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.key_and_certificate)
            if client_ca:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(client_ca)
            self._server.socket = context.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.url = f"{'https' if identity else 'http'}://{HOST}:{self._server.server_port}"

    def __enter__(self) -> "HttpProxy":
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.ended.set()
        self._server.shutdown()
        self._server.server_close()
        if self._server.errors:
            raise RuntimeError(f"the proxy's rule failed:\n{self._server.errors[0]}")

    @property
    def requests(self) -> list[Request]:
        return [request for request, _ in list(self.exchanges)]

    def forward(self, request: Request) -> Response:
        # Uncompressed, so that rules can read and change bodies.
        headers = {name: value for name, value in request.headers.items() if name != "accept-encoding"}
        with closing(HTTPConnection(self._upstream, timeout=120)) as connection:
            connection.request(request.method, request.target, request.body or None, headers)
            answer = connection.getresponse()
            return Response(answer.status, answer.read(), _end_to_end(answer.getheaders()))


def _end_to_end(headers: list[tuple[str, str]]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers if name.lower() not in _PER_HOP}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, proxy: HttpProxy) -> None:
        super().__init__((HOST, 0), _Handler)
        self.proxy = proxy
        self.ended = threading.Event()
        self.errors: list[str] = []

    def handle_error(self, request: object, client_address: object) -> None:
        # A client may hang up at any time.
        if not isinstance(sys.exc_info()[1], OSError):
            self.errors.append(traceback.format_exc())


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self) -> None:
        proxy = self.server.proxy
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, _end_to_end(self.headers.items()), body)
        response = proxy.rule(request, proxy.forward)
        proxy.exchanges.append((request, response))

        headers = {"content-length": str(len(response.body))}
        headers = headers | response.headers if self.command == "HEAD" else response.headers | headers
        self.send_response_only(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        broken = response.cut or response.stalled
        self.wfile.write(response.body[: len(response.body) // 2] if broken else response.body)
        if response.stalled:
            self.server.ended.wait()
        self.close_connection |= broken

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = _answer

    def log_message(self, format: str, *args: Any) -> None:
        pass
