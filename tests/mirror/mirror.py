"""A table and its copy: the commands, and the comparison with what the table's own engine reads."""

import json
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from e2e import program
from e2e.lake import RecordedTable
from e2e.program import Argument, Worker
from mirror import model
from mirror.databases import Database

FAULTS = ("missing", "extra", "differing", "repeated_keys")


@dataclass
class Mirror:
    database: Database
    table: RecordedTable
    logs: Path
    # Given to every command.
    options: Sequence[Argument] = ()
    url: str = ""
    workers: list[Worker] = field(default_factory=list)

    @property
    def arguments(self) -> list[Argument]:
        return [*self.table.in_catalog, "--into", self.url or self.database.url, *self.options]

    @property
    def copy(self) -> str:
        return self.database.copy_of(self.table.name)

    def run(self, command: str, *args: Argument, status: int = 0) -> subprocess.CompletedProcess[str]:
        return program.run(*command.split(), *self.arguments, *args, status=status)

    def once(self, *args: Argument) -> str:
        """Gives its log."""
        return self.run("run", "--once", *args).stderr

    def stops(self, *args: Argument, status: int = 3) -> str:
        """Gives the error."""
        return program.only_error(self.run("run", "--once", *args, status=status))

    def follow(self, *args: Argument) -> Worker:
        return self.start(["run", *self.arguments, "--poll", "50ms", *args])

    def start(self, args: Sequence[Argument], env: Mapping[str, str] | None = None) -> Worker:
        self.workers.append(Worker(args, self.logs / f"worker-{len(self.workers)}.log", env=env))
        return self.workers[-1]

    def verify(self, *args: Argument, **faults: int) -> dict[str, Any]:
        """Its report, which must count these faults and no others."""
        report: dict[str, Any] = json.loads(self.run("verify", *args, status=1 if faults else 0).stdout)
        assert {name: report[name] for name in FAULTS if report[name]} == faults, report
        assert {example["kind"] for example in report["examples"]} == set(faults), report
        return report

    def checkpoint(self) -> Any:
        return json.loads(self.run("checkpoint show").stdout)["checkpoint"]

    def read(self) -> pa.Table:
        return self.table.iceberg.refresh().scan().to_arrow()

    def assert_equal(self, wanted: pa.Table | None = None) -> None:
        assert_holds(self.database, self.table.name, self.read() if wanted is None else wanted)

    def wait_until_equal(self, worker: Worker) -> None:
        wanted, kind = self.read(), self.database.kind
        rows = model.written(wanted, kind)

        def is_equal() -> bool:
            found = self.database.rows_if_there(self.table.name)
            return found is not None and model.held(found, wanted.schema, kind) == rows

        worker.wait_for("the copy to equal the table", is_equal)

    def close(self) -> None:
        for worker in self.workers:
            worker.stop(signal.SIGKILL)


MirrorOf = Callable[..., Mirror]


def assert_holds(database: Database, table: str, wanted: pa.Table) -> None:
    found = model.held(database.rows(table), wanted.schema, database.kind)
    rows = model.written(wanted, database.kind)
    assert (found - rows, rows - found) == ({}, {})
