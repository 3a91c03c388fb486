"""Picks faults at random and carries them out."""

import random
import signal
import time
from collections.abc import Callable
from pathlib import Path

from soak.replica import Replica
from soak.striker import Striker
from stack.kafka import Broker
from stack.proxy import Api, Proxy, Trap

SESSION_SECONDS = 6
_WEIGHTS = {
    "cut connections": 46,
    "short SIGSTOP": 20,
    "SIGKILL": 16,
    "SIGSTOP past the session": 10,
    "broker": 8,
}
# A transaction is over in milliseconds, so a fault at a random time would seldom land in one.
_AIMED_SHARE = 0.7
_AIM_SECONDS = 1.5
_BROKER_REST_SECONDS = 10


def start_replica(number: int, config: Path) -> Replica:
    """The first is a static member of the group."""
    name = f"worker{number}"
    options = [f"client.id={name}", f"session.timeout.ms={SESSION_SECONDS * 1000}"]
    options += ["transaction.timeout.ms=20000"] + [f"group.instance.id={name}"] * (number == 0)
    return Replica(name, config, [word for option in options for word in ("--kafka", option)])


class Nemesis(Striker):
    def __init__(self, seed: int, replicas: list[Replica], brokers: list[Broker], proxy: Proxy) -> None:
        # The servers count as one victim, since a second one down would only stop everything.
        super().__init__(seed, len(replicas) + 1)
        self._replicas, self._brokers, self._proxy = replicas, brokers, proxy

    def strike(self) -> None:
        """Begins one fault, unless its victim is suffering another."""
        dice = random.Random(self._random.random())
        [kind] = dice.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        if kind == "broker":
            if self._is_free(kind):
                self._begin(kind, self._restart_broker, dice)
        elif free := [replica for replica in self._replicas if self._is_free(replica.name)]:
            replica = dice.choice(free)
            self._begin(replica.name, self._harm, replica, kind, dice)

    def _restart_broker(self, dice: random.Random) -> None:
        broker = dice.choice(self._brokers)
        ways: list[tuple[str, Callable[[], None]]] = [("SIGKILL", broker.kill), ("SIGTERM", broker.stop)]
        how, end = dice.choice(ways)
        self._count(f"broker restart by {how}")
        end()
        broker.start()
        self._healing.wait(_BROKER_REST_SECONDS)

    def _aim(self, replica: Replica, dice: random.Random) -> Trap | None:
        """Holds the worker at a request of its next transaction, if one comes soon."""
        if dice.random() > _AIMED_SHARE:
            return None
        api = dice.choice([Api.ADD_PARTITIONS_TO_TXN, Api.PRODUCE, Api.END_TXN])
        moment = dice.choice([self._proxy.before, self._proxy.after])
        trap = moment(lambda request: request.api == api and request.client == replica.name)
        if trap.sprung.wait(_AIM_SECONDS):
            return trap
        trap.release()
        return None

    def _harm(self, replica: Replica, kind: str, dice: random.Random) -> None:
        trap, worker = self._aim(replica, dice), replica.worker
        assert worker.running, f"{replica.name} ended by itself:\n{worker.log}"
        if kind == "SIGKILL":
            assert worker.stop(signal.SIGKILL) == -signal.SIGKILL, worker.log
            self._count(kind, trap is not None)
            replica.start()
        elif kind == "cut connections" and trap:
            trap.cut()
            self._count(kind, trap is not None)
            # A held request then arrives after the copy that the client sends again.
            time.sleep(dice.uniform(0, 1))
        elif kind == "cut connections":
            if self._proxy.cut(lambda client: client.startswith(replica.name)):
                self._count(kind)
        else:
            worker.send(signal.SIGSTOP)
            self._count(kind, trap is not None)
            time.sleep(
                dice.uniform(0.1, 2) if kind == "short SIGSTOP" else SESSION_SECONDS + dice.uniform(2, 5)
            )
            worker.send(signal.SIGCONT)
        if trap:
            trap.release()
