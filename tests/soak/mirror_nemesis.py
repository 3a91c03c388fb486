"""Faults for workers that mirror into a database."""

import random
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from soak.replica import Replica
from soak.striker import Striker
from stack.relay import Relay

SESSION_SECONDS = 10
_OF_A_PROCESS = {"short SIGSTOP": 22, "SIGKILL": 22, "SIGSTOP past the session": 6}
_OF_A_SERVER = {"cut connections": 22, "lost answer": 22, "database crash": 6}
# A transaction is over in milliseconds, so a fault at a random time would seldom land in one.
_AIM_SECONDS = 1.5


class Server(Protocol):
    def start(self) -> None: ...

    def crash(self) -> None: ...


class MirrorReplica(Replica):
    """It reaches a server through a relay of its own."""

    def __init__(self, name: str, config: Path, url: str, relay: Relay | None) -> None:
        self.relay = relay
        super().__init__(name, config, ["--into", url])


class Nemesis(Striker):
    """`last_words` are in the requests whose answers may be lost."""

    def __init__(
        self,
        seed: int,
        replicas: list[MirrorReplica],
        server: Server | None,
        last_words: list[bytes],
        is_writing: Callable[[str], bool],
    ) -> None:
        # The servers count as one victim, since a second one down would only stop everything.
        super().__init__(seed, len(replicas) + 1)
        self._replicas, self._server = replicas, server
        self._last_words, self._is_writing = last_words, is_writing
        self._weights = _OF_A_PROCESS | (_OF_A_SERVER if server else {})

    def strike(self) -> None:
        """Begins one fault, unless its victim is suffering another."""
        dice = random.Random(self._random.random())
        [kind] = dice.choices(list(self._weights), list(self._weights.values()))
        if kind == "database crash":
            if self._server and self._is_free(kind):
                self._begin(kind, self._restart, self._server)
        elif free := [replica for replica in self._replicas if self._is_free(replica.name)]:
            replica = dice.choice(free)
            self._begin(replica.name, self._harm, replica, kind, dice)

    def _restart(self, server: Server) -> None:
        self._count("database crash")
        server.crash()
        server.start()

    def _harm(self, replica: MirrorReplica, kind: str, dice: random.Random) -> None:
        worker, relay = replica.worker, replica.relay
        assert worker.running, f"{replica.name} ended by itself:\n{worker.log}"
        if kind == "lost answer" and relay:
            relay.lose_answer_to(dice.choice(self._last_words))
            if _comes_true(lambda: not relay.is_armed):
                self._count(kind, True)
            relay.lose_answer_to(None)
            return
        _comes_true(lambda: self._is_writing(replica.name))
        # While it is held, it can be seen whether the fault lands in a transaction.
        worker.send(signal.SIGSTOP)
        self._count(kind, self._is_writing(replica.name))
        if kind == "SIGKILL":
            assert worker.stop(signal.SIGKILL) == -signal.SIGKILL, worker.log
            replica.start()
            return
        if kind == "cut connections" and relay:
            relay.cut()
        else:
            time.sleep(
                dice.uniform(0.1, 2) if kind == "short SIGSTOP" else SESSION_SECONDS + dice.uniform(2, 5)
            )
        worker.send(signal.SIGCONT)


def _comes_true(probe: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _AIM_SECONDS
    while not probe() and time.monotonic() < deadline:
        time.sleep(0.002)
    return time.monotonic() < deadline
