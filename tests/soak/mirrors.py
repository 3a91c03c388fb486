"""Three workers mirror busy tables into a database through random faults, while a reader polls the copies."""

import signal
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event, local

import psycopg2

from e2e import program
from e2e.config_file import write_config
from e2e.events import Row
from e2e.lake import Lake, RecordedTable, let_readers_pause
from mirror.databases import Database, InClickHouse, InPostgres, InSqlite
from mirror.mirror import assert_holds
from soak.mirror_nemesis import MirrorReplica, Nemesis, Server
from soak.writes import Writes
from stack import clickhouse_front, postgres
from stack.relay import Relay
from stack.waiting import wait_for

_SECONDS_BETWEEN_FAULTS = 1.0
_PATIENCE_SECONDS = 180
_LAST_WORDS = {
    "postgresql": [b"COMMIT"],
    "sqlite": [],
    "clickhouse": [b"INSERT INTO `laketail`.`checkpoints`", b"_deleted) SELECT", b"RowBinary"],
}


class MirrorSoak:
    def __init__(self, kind: str, seed: int, table_count: int, folder: Path, cleanup: ExitStack) -> None:
        self._cleanup, self._own = cleanup, local()
        self.database, server, port = _start(kind, folder, cleanup)
        lake = Lake(folder / "lake")
        let_readers_pause(lake.catalog)
        self.tables = [lake.create(name=f"t{number}") for number in range(table_count)]
        self.writes = Writes(self.tables, seed, lambda _: None)
        self.writes.seed_tables()
        # By table, each state that the reader saw, in order.
        self._seen: dict[str, list[int]] = {table.name: [] for table in self.tables}
        self.reads = 0

        top = {"name": lake.namespace, "catalog": lake.uri, "slots": 6, "memory": "64MiB", "poll": "200ms"}
        self._config = write_config(folder / "soak.toml", top, [{"table": f"{lake.namespace}.*"}])
        self.replicas = [self._replica(f"worker{number}", port) for number in range(3)]
        cleanup.callback(lambda: [replica.worker.stop(signal.SIGKILL) for replica in self.replicas])
        self.nemesis = Nemesis(seed, self.replicas, server, _LAST_WORDS[kind], self._is_writing)
        cleanup.callback(self.nemesis.heal)

    def run(self, faults: int) -> None:
        stop = Event()
        with ThreadPoolExecutor(2) as background:
            tasks = [background.submit(self.writes.until, stop), background.submit(self._read_until, stop)]
            try:
                while self.nemesis.fired.total() < faults and not any(task.done() for task in tasks):
                    self.nemesis.strike()
                    time.sleep(_SECONDS_BETWEEN_FAULTS)
            finally:
                stop.set()
            for task in tasks:
                task.result()
        self.nemesis.heal()
        wait_for("the workers to catch up", self._is_caught_up, _PATIENCE_SECONDS, every=0.5)
        for replica in self.replicas:
            assert replica.worker.stop(signal.SIGTERM) == 0, replica.worker.log
        for table in self.tables:
            assert_holds(self.database, table.name, table.iceberg.scan().to_arrow())
            if self.database.kind != "clickhouse":
                self._check_reads(table)
        # ClickHouse drops a stage that a crash left at the table's next step.
        if self.database.kind != "clickhouse":
            assert len(self.database.tables(self.tables[0].name.split(".")[0])) == len(self.tables)

    def report(self) -> None:
        fired = self.nemesis.fired
        print(f"faults: {fired.total()}, at least {self.nemesis.in_transactions} of them inside a commit")
        for kind, count in fired.most_common():
            print(f"  {kind}: {count}")
        print(f"table commits: {self.writes.commits}")
        print(f"reads of a copy: {self.reads}, which saw {sum(map(len, self._seen.values()))} states")

    def _replica(self, name: str, port: int | None) -> MirrorReplica:
        relay = self._cleanup.enter_context(Relay(port)) if port else None
        url = self.database.url.replace(f":{port}", f":{relay.port}") if relay else self.database.url
        named = f"?application_name={name}" if self.database.kind == "postgresql" else ""
        return MirrorReplica(name, self._config, url + named, relay)

    def _is_writing(self, worker: str) -> bool:
        """Only PostgreSQL tells."""
        if self.database.kind != "postgresql":
            return False
        try:
            if not getattr(self._own, "connection", None) or self._own.connection.closed:
                self._own.connection = self._cleanup.enter_context(
                    closing(psycopg2.connect(self.database.url))
                )
                self._own.connection.autocommit = True
            cursor = self._own.connection.cursor()
            cursor.execute(
                "SELECT 1 FROM pg_stat_activity WHERE application_name = %s AND backend_xid IS NOT NULL",
                [worker],
            )
            return bool(cursor.rowcount)
        except psycopg2.OperationalError:
            return False

    def _read_until(self, stop: Event) -> None:
        if self.database.kind == "clickhouse":
            stop.wait()
        while not stop.wait(0.01):
            for table in self.tables:
                # The server may be down.
                with suppress(psycopg2.OperationalError):
                    self._note(table, self.database.rows_if_there(table.name))

    def _note(self, table: RecordedTable, rows: list[Row] | None) -> None:
        seen = self._seen[table.name]
        assert rows is not None or not seen, f"the copy of {table.name} went away"
        if rows is not None:
            self.reads += 1
            if seen[-1:] != [digest := _digest(rows)]:
                seen.append(digest)

    def _check_reads(self, table: RecordedTable) -> None:
        """PyIceberg overwrites in two commits, so the table is empty between any two states."""
        states = [_digest(state.rows) for state in table.states]
        place = 0
        for digest in self._seen[table.name]:
            if digest != _digest([]):
                assert digest in states[place:], f"a reader saw {table.name} in no commit's state, or go back"
                place = states.index(digest, place)

    def _is_caught_up(self) -> bool:
        for replica in self.replicas:
            assert replica.worker.running, f"{replica.name} ended by itself:\n{replica.worker.log}"
        statuses = program.json_lines("status", "--config", self._config, "--into", self.database.url)
        assert not [status for status in statuses if status["state"] == "stopped"]
        behind = [status["table"] for status in statuses if status["checkpoint"] != status["head"]]
        print(f"{len(behind)} tables are behind", file=sys.stderr)
        return not behind


def _digest(rows: Iterable[Row]) -> int:
    return hash(tuple(sorted((row["id"], row["status"]) for row in rows)))


def _start(kind: str, folder: Path, cleanup: ExitStack) -> tuple[Database, Server | None, int | None]:
    if kind == "postgresql":
        server = cleanup.enter_context(postgres.cluster())
        return InPostgres(server.postgres), server, server.postgres.port
    if kind == "clickhouse":
        front = cleanup.enter_context(clickhouse_front.start())
        return InClickHouse(front), front, front.port
    return InSqlite(folder / "copy.db"), None, None
