"""A loopback proxy that reads Kafka's framing, so that a fault can strike at one exact request."""

import socket
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from threading import Event, Lock, Thread

from stack.ports import HOST


class Api(IntEnum):
    PRODUCE = 0
    SASL_HANDSHAKE = 17
    INIT_PRODUCER_ID = 22
    ADD_PARTITIONS_TO_TXN = 24
    END_TXN = 26
    SASL_AUTHENTICATE = 36


@dataclass(frozen=True)
class Request:
    api: int
    correlation: bytes
    client: str
    body: bytes

    @staticmethod
    def parse(frame: bytes) -> "Request":
        api, _, correlation, length = struct.unpack_from(">hh4sh", frame, 4)
        body = 14 + max(length, 0)
        return Request(api, correlation, frame[14:body].decode(), frame[body:])

    def produces_to(self, topic: str) -> bool:
        # A name follows its length, to which compact strings add one.
        names = (bytes([len(topic) + compact]) + topic.encode() for compact in (0, 1))
        return self.api == Api.PRODUCE and any(name in self.body[:512] for name in names)


class Trap:
    """Holds up one request, or its response, and all that follows it on that connection."""

    def __init__(self, matches: Callable[[Request], bool], holds_response: bool) -> None:
        self.matches = matches
        self.holds_response = holds_response
        self.sprung = Event()
        self.answered = Event()
        self.released = Event()
        self.link: _Link | None = None
        self.drops = False

    def cut(self) -> None:
        """Ends the client's half of the connection. A held request can still reach the broker."""
        assert self.link is not None, "the trap has not sprung"
        _shut(self.link.client)

    def release(self) -> None:
        self.released.set()

    def drop(self) -> None:
        """What is held never arrives, and the connection ends."""
        self.drops = True
        self.release()

    def hold(self) -> bool:
        """Whether the frame is to be passed on."""
        self.sprung.set()
        self.released.wait()
        return not self.drops


class Proxy:
    """Listens for the length of a `with` block. `routes` leads from its own ports to the brokers'."""

    def __init__(self, routes: Mapping[int, int]) -> None:
        # Each response on a later connection goes through it, with its length in front.
        self.edit: Callable[[bytes], bytes] = lambda frame: frame
        self._routes = routes
        self._listeners: list[socket.socket] = []
        self._links: set[_Link] = set()
        self._traps: list[Trap] = []
        self._drops: Callable[[Request], bool] | None = None
        self._lock = Lock()

    def __enter__(self) -> "Proxy":
        for port, target in self._routes.items():
            self._listeners.append(socket.create_server((HOST, port)))
            Thread(target=self._accept, args=(self._listeners[-1], target), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for listener in self._listeners:
            _shut(listener)
            listener.close()
        for trap in self._traps:
            trap.drop()
        self.cut(lambda _: True)

    def before(self, matches: Callable[[Request], bool]) -> Trap:
        """Holds the next such request before the broker sees it."""
        return self._set(Trap(matches, holds_response=False))

    def after(self, matches: Callable[[Request], bool]) -> Trap:
        """Lets the broker carry out the next such request, and holds the response."""
        return self._set(Trap(matches, holds_response=True))

    @contextmanager
    def dropping(self, matches: Callable[[Request], bool]) -> Iterator[None]:
        """Meanwhile each such request ends its connection, and never arrives."""
        self._drops = matches
        try:
            yield
        finally:
            self._drops = None

    def cut(self, of_client: Callable[[str], bool]) -> int:
        """Ends the connections of those client ids, and says how many there were."""
        with self._lock:
            links = [link for link in self._links if of_client(link.client_id)]
        for link in links:
            link.end()
        return len(links)

    def _set(self, trap: Trap) -> Trap:
        with self._lock:
            self._traps = [*(old for old in self._traps if not old.released.is_set()), trap]
        return trap

    def _trap_for(self, request: Request, link: "_Link") -> Trap | None:
        if (drops := self._drops) and drops(request):
            dropped = Trap(drops, holds_response=False)
            dropped.drop()
            return dropped
        with self._lock:
            for trap in self._traps:
                if trap.link is None and not trap.released.is_set() and trap.matches(request):
                    trap.link = link
                    return trap
        return None

    def _accept(self, listener: socket.socket, target: int) -> None:
        with suppress(OSError):
            while True:
                Thread(target=self._serve, args=(listener.accept()[0], target), daemon=True).start()

    def _serve(self, client: socket.socket, target: int) -> None:
        with suppress(OSError), client, socket.create_connection((HOST, target)) as broker:
            link = _Link(client, broker, self.edit)
            with self._lock:
                self._links.add(link)
            link.relay(self._trap_for)
            with self._lock:
                self._links.remove(link)


class _Link:
    """One client's connection to one broker."""

    def __init__(self, client: socket.socket, broker: socket.socket, edit: Callable[[bytes], bytes]) -> None:
        self.client, self._broker = client, broker
        self._edit = edit
        self.client_id = ""
        self._trapped: dict[bytes, Trap] = {}
        for end in client, broker:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def end(self) -> None:
        _shut(self.client)
        _shut(self._broker)

    def relay(self, trap_for: Callable[[Request, "_Link"], Trap | None]) -> None:
        responses = Thread(target=self._relay_responses, daemon=True)
        responses.start()
        with suppress(OSError):
            while frame := _read_frame(self.client):
                request = Request.parse(frame)
                self.client_id = request.client
                if trap := trap_for(request, self):
                    self._trapped[request.correlation] = trap
                held = trap if trap and not trap.holds_response else None
                if held and not held.hold():
                    break
                self._broker.sendall(frame)
                if held:
                    # Its client may be gone, and a broker can skip a request whose connection has ended.
                    held.answered.wait(30)
        self.end()
        responses.join()

    def _relay_responses(self) -> None:
        with suppress(OSError):
            while frame := _read_frame(self._broker):
                if trap := self._trapped.pop(frame[4:8], None):
                    trap.answered.set()
                    if trap.holds_response and not trap.hold():
                        break
                self.client.sendall(self._edit(frame))
        self.end()


def _read_frame(source: socket.socket) -> bytes | None:
    """With its length in front. `None` once the connection has ended."""
    head = source.recv(4, socket.MSG_WAITALL)
    if len(head) < 4:
        return None
    size = int.from_bytes(head, "big")
    body = source.recv(size, socket.MSG_WAITALL)
    return head + body if len(body) == size else None


def _shut(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
