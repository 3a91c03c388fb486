"""Three workers follow busy tables into three brokers, or a database, through random faults.

The seed fixes the writes and the draw of faults, but not the moments at which they land.
"""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event

from e2e.config_file import write_config
from e2e.lake import Lake, let_readers_pause
from mirror.databases import KINDS
from soak.judge import PARTITIONS, Judge
from soak.mirrors import MirrorSoak
from soak.nemesis import Nemesis, start_replica
from soak.recounts import Recounts
from soak.writes import Writes
from stack.admin import Admin
from stack.kafka import Kafka
from stack.ports import free_port
from stack.proxy import Proxy

_PIPELINE = "soak"
_SLOTS = 6
_SECONDS_BETWEEN_FAULTS = 1.0
# No more faults than these pass without a commit: the next one waits for it.
_FAULTS_A_ROUND = 5
_FAULTS_A_COUNT = 40
_PATIENCE_SECONDS = 180


class Soak:
    def __init__(
        self, seed: int, table_count: int, has_shards: bool, folder: Path, cleanup: ExitStack
    ) -> None:
        ports = [free_port() for _ in range(3)]
        quick_failover = {"broker.session.timeout.ms": 5000, "broker.heartbeat.interval.ms": 1000}
        kafka = cleanup.enter_context(Kafka(3, proxy_ports=ports, properties=quick_failover))
        proxy = cleanup.enter_context(Proxy(kafka.proxy_routes))
        lake = Lake(folder / "lake")
        let_readers_pause(lake.catalog)
        tables = [lake.create(name=f"t{number}") for number in range(table_count)]

        checkpoints, admin = f"{_PIPELINE}.checkpoints", Admin(kafka.bootstrap)
        admin.create(*(table.name for table in tables), partitions=PARTITIONS)
        # The judge counts every checkpoint, so none may be compacted away.
        admin.create(checkpoints, partitions=_SLOTS, settings={"retention.ms": "-1"})
        self.judge = cleanup.enter_context(closing(Judge(kafka.bootstrap, checkpoints, has_shards)))
        self.judge.watch({table.name: PARTITIONS for table in tables} | {checkpoints: _SLOTS})
        self.writes = Writes(tables, seed, self.judge.expect)
        self.writes.seed_tables()

        top = {"name": _PIPELINE, "brokers": kafka.proxy_bootstrap, "catalog": lake.uri, "slots": _SLOTS}
        top |= {"memory": "64MiB", "poll": "500ms"}
        config = write_config(folder / "soak.toml", top, [{"table": f"{lake.namespace}.*"}])
        self.recounts = Recounts(seed, config, top, tables) if has_shards else None
        self.replicas = [start_replica(number, config) for number in range(3)]
        cleanup.callback(lambda: [replica.worker.stop(signal.SIGKILL) for replica in self.replicas])
        self.nemesis = Nemesis(seed, self.replicas, kafka.brokers, proxy)
        cleanup.callback(self.nemesis.heal)

    def run(self, faults: int) -> None:
        self._judge_until("the loads", lambda: not self.judge.missing)
        while (fired := self.nemesis.fired.total()) < faults:
            self._write_through(min(faults, fired + _FAULTS_A_COUNT) if self.recounts else faults)
            if self.recounts and self.nemesis.fired.total() < faults:
                self._recount(self.recounts, faults)
        self.nemesis.heal()
        self._judge_until("the last events", lambda: not self.judge.missing)
        for replica in self.replicas:
            assert replica.worker.running, f"{replica.name} ended by itself:\n{replica.worker.log}"
            assert replica.worker.stop(signal.SIGTERM) == 0, replica.worker.log
        self._judge_for(3)
        assert not self.judge.surplus, f"{self.judge.surplus} records follow the last expected ones"
        assert self.judge.split_steps, "no step took several transactions"
        assert self.nemesis.in_transactions, "no fault landed in a transaction"

    def _write_through(self, faults: int) -> None:
        stop = Event()
        with ThreadPoolExecutor(1) as background:
            writing = background.submit(self.writes.until, stop)
            try:
                while self.nemesis.fired.total() < faults and not writing.done():
                    self._round(faults)
            finally:
                stop.set()
            writing.result()

    def _recount(self, recounts: Recounts, faults: int) -> None:
        """A count may change only while its table has caught up, so the writes pause. The faults go on."""
        self._judge_until("every shard to catch up", lambda: recounts.have_caught_up(self.judge))
        recounts.change(self.replicas)
        self._strike(faults)
        self._judge_until("the workers to read the new counts", lambda: recounts.is_known_to(self.replicas))
        self._judge_until("the handovers", lambda: recounts.have_caught_up(self.judge))

    def _strike(self, faults: int) -> None:
        for _ in range(_FAULTS_A_ROUND):
            if self.nemesis.fired.total() < faults:
                self.nemesis.strike()
                self._judge_for(_SECONDS_BETWEEN_FAULTS)

    def _round(self, faults: int) -> None:
        before = self.judge.transactions
        self._strike(faults)
        self._judge_until("a commit between faults", lambda: self.judge.transactions > before)
        print(
            f"{self.nemesis.fired.total()} faults, {self.judge.transactions} transactions, "
            f"{self.judge.records.total()} records right, {self.judge.missing} on their way",
            file=sys.stderr,
        )

    def _judge_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.judge.check(left)

    def _judge_until(self, what: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not done():
            assert time.monotonic() < deadline, (
                f"waited in vain for {what}; {self.judge.missing} records missing"
            )
            self.judge.check(0.2)

    def report(self) -> None:
        fired, judge = self.nemesis.fired, self.judge
        print(f"faults: {fired.total()}, {self.nemesis.in_transactions} of them inside a transaction")
        for kind, count in fired.most_common():
            print(f"  {kind}: {count}")
        if self.recounts:
            print(f"changes of a table's count of shards: {self.recounts.changes}")
        print(f"table commits: {self.writes.commits}")
        print(f"Kafka transactions: {judge.transactions}; steps that took several: {judge.split_steps}")
        print(f"records compared: {judge.records.total()} {dict(judge.records)}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--tables", type=int, default=50)
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument(
        "--shards", action="store_true", help="split the tables, and change their counts now and then"
    )
    kinds.add_argument("--into", choices=KINDS, help="mirror into this database, in place of Kafka")
    args = parser.parse_args()
    # Python's default for SIGTERM would leave the brokers and workers running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The proxy's threads share the interpreter with the writer's.
    sys.setswitchinterval(0.001)

    folder, began = Path(tempfile.mkdtemp(prefix="laketail-soak-")), time.monotonic()
    with ExitStack() as cleanup:
        soak = (
            MirrorSoak(args.into, args.seed, args.tables, folder, cleanup)
            if args.into
            else Soak(args.seed, args.tables, args.shards, folder, cleanup)
        )
        try:
            soak.run(args.faults)
        except AssertionError as failure:
            print(f"FAILED after {soak.nemesis.fired.total()} faults: {failure}\nTables and logs: {folder}")
            return 1
        finally:
            soak.report()
    shutil.rmtree(folder)
    found = "every copy is exact" if args.into else "no event lost, repeated or reordered"
    print(f"passed in {time.monotonic() - began:.0f} s: {found} (seed {args.seed})")
    return 0


if __name__ == "__main__":
    sys.exit(main())
