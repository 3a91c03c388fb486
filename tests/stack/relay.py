"""A TCP relay whose connections can be cut, whatever they speak."""

import socket
from contextlib import suppress
from threading import Event, Lock, Thread

from stack.ports import HOST, free_port


class Relay:
    """Listens on `port` for the length of a `with` block."""

    def __init__(self, target: int) -> None:
        self.port = free_port()
        self._target = target
        self._ends: set[socket.socket] = set()
        self._lock = Lock()
        self._last_words: bytes | None = None
        self._held_words: bytes | None = None
        self._released = Event()
        self.is_holding = False

    def __enter__(self) -> "Relay":
        self._listener = socket.create_server((HOST, self.port))
        Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        _shut(self._listener)
        self._listener.close()
        self.release()
        self.cut()

    def cut(self) -> None:
        with self._lock:
            ends = list(self._ends)
        for end in ends:
            _shut(end)

    def lose_answer_to(self, words: bytes | None) -> None:
        """The next request with these words reaches the server, and its client is cut off."""
        self._last_words = words

    def hold(self, words: bytes) -> None:
        """The next request with these words does not reach the server until `release`."""
        self._held_words = words

    def release(self) -> None:
        self._released.set()

    @property
    def is_armed(self) -> bool:
        return self._last_words is not None

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection((HOST, self._target)) as server:
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                self._ends |= {client, server}
            answers = Thread(target=self._pass_on, args=(server, client, False), daemon=True)
            answers.start()
            self._pass_on(client, server, True)
            answers.join()
            with self._lock:
                self._ends -= {client, server}

    def _pass_on(self, source: socket.socket, sink: socket.socket, is_request: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if is_request and self._last_words and self._last_words in data:
                    self._last_words = None
                    _shut(source)
                if is_request and self._held_words and self._held_words in data:
                    self._held_words = None
                    self.is_holding = True
                    self._released.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
            return
        _shut(source)
        _shut(sink)


def _shut(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
