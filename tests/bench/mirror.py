"""Measures a mirror into PostgreSQL, beside a bare binary COPY and beside Kafka with Debezium's JDBC sink.

Times are the best of the repeats. The exit status is 1 if a copy is wrong; a missed target is only reported.
"""

import argparse
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import duckdb
import psycopg2

from bench import latency, orders, usage, writing
from bench.catalog import NAMESPACE, catalog
from bench.tables import APPENDS, ROWS_PER_SMALL_COMMIT, Table
from bench.usage import FailedError, Figures
from consumers import recipes
from e2e.program import Worker
from stack import binary, connect, postgres
from stack.admin import Admin
from stack.kafka import Kafka
from stack.ports import HOST
from stack.waiting import wait_for

COPY = f"{NAMESPACE}.orders"
SINK_START_SECONDS = 5
# Every column counts in one of them. DuckDB and PostgreSQL both understand these.
SUMS = """count(*), sum(id), sum(customer_id), sum(length(status || region || note)), max(note),
    sum(quantity), sum(total), round(sum(discount)), sum(ship_date - DATE '2024-01-01'),
    sum(CAST(extract(second FROM created_at) >= 30 AS int))"""


class Bench:
    def __init__(self, database: postgres.Postgres, scratch: Path) -> None:
        self.database, self.scratch = database, scratch
        self.connection = psycopg2.connect(database.uri("postgres"))
        self.connection.autocommit = True

    def ask(self, statement: str) -> Any:
        with self.connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchone() if cursor.description else None

    def start_afresh(self) -> None:
        self.ask(f"DROP SCHEMA IF EXISTS {NAMESPACE}, laketail CASCADE")
        self.ask("CHECKPOINT")

    @contextmanager
    def following(self, table: Table) -> Iterator[tuple[list[str | Path], Any]]:
        """The arguments of `run`, and a function that makes a version the table's current one."""
        with catalog(self.scratch) as commits:
            commits.publish("orders", table.metadata(1))
            source: list[str | Path] = [
                "run",
                COPY,
                "--catalog",
                commits.uri,
                "--key",
                "id",
                "--memory",
                "256MiB",
            ]
            yield source, lambda version: commits.publish("orders", table.metadata(version))

    def run_once(self, arguments: list[str | Path]) -> Figures:
        return usage.of_command([binary.path(), *arguments, "--once"], self.scratch / "stdout")

    def load_and_update(self, table: Table) -> tuple[Figures, Figures]:
        self.start_afresh()
        with self.following(table) as (source, publish):
            command = [*source, "--into", self.database.uri("postgres")]
            load = self.run_once(command)
            self.check(COPY, table, "false")
            self.ask("CHECKPOINT")
            publish(2)
            update = self.run_once(command)
            self.check(COPY, table, orders.ONE_IN_A_HUNDRED)
        return load, update

    def check(self, copy: str, table: Table, updated: str) -> None:
        rows = f"SELECT {orders.changed_where(updated)} FROM read_parquet({table.data_files(1)})"
        wanted = duckdb.sql(f"SELECT {SUMS} FROM ({rows})").fetchone()
        if (found := self.ask(f"SELECT {SUMS} FROM {copy}")) != wanted:
            raise FailedError(f"the copy's sums are {found}, and DuckDB's {wanted}")

    def bare_copy(self) -> Figures:
        """The rows of the copy that is there, from a file in the binary format."""
        file = self.scratch / "rows.bin"
        with self.connection.cursor() as cursor:
            if not file.exists():
                with file.open("wb") as output:
                    cursor.copy_expert(
                        f"COPY (SELECT * FROM {COPY} ORDER BY id) TO STDOUT (FORMAT binary)", output
                    )
                    os.fsync(output.fileno())
            self.ask(f"CREATE TABLE bare (LIKE {COPY})")
            self.start_afresh()
            began = time.monotonic()
            with file.open("rb") as rows:
                cursor.copy_expert("COPY bare FROM STDIN (FORMAT binary)", rows, 1 << 20)
            self.ask("ALTER TABLE bare ADD PRIMARY KEY (id)")
            seconds = time.monotonic() - began
        self.ask("DROP TABLE bare")
        return {"wall_s": seconds}

    def through_kafka(self, table: Table, repeats: int) -> list[Figures]:
        """From laketail's start until PostgreSQL has the last row. The sink is up by then."""
        settings = json.loads(recipes.block("Mirror a table into PostgreSQL", "json")) | {
            "connection.url": f"jdbc:postgresql://{HOST}:{self.database.port}/postgres",
            "connection.username": postgres.OWNER,
            "connection.password": postgres.OWNER_PASSWORD,
        }
        runs: list[Figures] = []
        with (
            Kafka(heap="1g") as kafka,
            connect.start(kafka.bootstrap) as worker,
            self.following(table) as (source, _),
        ):
            for topic in (f"sink{number}" for number in range(repeats)):
                Admin(kafka.bootstrap).create(topic, partitions=1)
                sink = ["--brokers", kafka.bootstrap, "--topic", topic, "--format", "connect-json"]
                with worker.connector(topic, settings | {"topics": topic}):
                    time.sleep(SINK_START_SECONDS)
                    began = time.monotonic()
                    self.run_once([*source, *sink])
                    wait_for(
                        "the sink", partial(self.has_row, topic, table.rows - 1), usage.TIMEOUT_SECONDS, 0.1
                    )
                    wait_for(
                        "its other rows", partial(self.has_rows, topic, table.rows), usage.TIMEOUT_SECONDS
                    )
                    runs.append({"wall_s": time.monotonic() - began})
                self.check(topic, table, "false")
        return runs

    def has_row(self, copy: str, key: int) -> bool:
        return bool(
            self.ask(f"SELECT to_regclass('{copy}')")[0]
            and self.ask(f"SELECT 1 FROM {copy} WHERE id = {key}")
        )

    def has_rows(self, copy: str, count: int) -> bool:
        return bool(self.ask(f"SELECT count(*) FROM {copy}")[0] == count)

    def commit_to_row(self) -> Figures:
        self.start_afresh()
        random, waits = Random(0), []
        with self.following(APPENDS) as (source, publish):
            worker = Worker(
                [*source, "--into", self.database.uri("postgres"), "--poll", "20ms"], self.scratch / "log"
            )
            try:
                worker.wait_for("the load", partial(self.has_row, COPY, 0))
                for version in range(2, latency.WARM_UP_COMMITS + latency.TIMED_COMMITS + 2):
                    # Uneven pauses keep the commits from falling in step with the polls.
                    time.sleep(random.uniform(0.15, 0.3))
                    committed = time.monotonic()
                    publish(version)
                    wait_for(
                        "the rows", partial(self.has_rows, COPY, version * ROWS_PER_SMALL_COMMIT), every=0.001
                    )
                    waits.append(1000 * (time.monotonic() - committed))
            finally:
                worker.stop(signal.SIGKILL)
        timed = waits[latency.WARM_UP_COMMITS :]
        return {"median_ms": statistics.median(timed), "slowest_ms": max(timed)}


def report(results: dict[str, Figures]) -> None:
    for name, figures in results.items():
        print(f"{name}: {', '.join(f'{what} {value:.3g}' for what, value in figures.items())}")
    wall = {name: figures.get("wall_s", 0) for name, figures in results.items()}
    print("\n| Measure | Reached | Target | Verdict |\n| --- | --- | --- | --- |")
    for measure, reached, sign, target in [
        ("The load ÷ the bare `COPY` and key", wall["load"] / wall["bare"], "≤", 1.3),
        ("The update ÷ the same", wall["update"] / wall["bare"], "≤", 0.4),
        ("Peak MiB", max(results["load"]["peak_mib"], results["update"]["peak_mib"]), "≤", 256),
        ("Kafka and the sink ÷ the direct load", wall["sink"] / wall["small load"], "≥", 5),
        ("Median ms from a commit to its rows", results["latency"]["median_ms"], "≤", 50),
    ]:
        is_met = reached <= target if sign == "≤" else reached >= target
        print(f"| {measure} | {reached:.3g} | {sign} {target} | {'met' if is_met else '**missed**'} |")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.mirror", description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="the targets are set for the default")
    parser.add_argument("--sink-rows", type=int, default=500_000, help="for the comparison with the sink")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.environ.setdefault("LAKETAIL_BIN", str(binary.REPOSITORY / "target/release/laketail"))
    large, small = Table("dv", arguments.rows), Table("dv", arguments.sink_rows)
    writing.write_missing([large, small, APPENDS])

    runs: dict[str, list[Figures]] = {"load": [], "update": [], "bare": []}
    with (
        postgres.cluster({"fsync": "on"}) as server,
        tempfile.TemporaryDirectory(prefix="laketail-bench-") as scratch,
    ):
        bench = Bench(server.postgres, Path(scratch))
        with closing(bench.connection):
            for _ in range(arguments.repeats):
                load, update = bench.load_and_update(large)
                runs["load"].append(load)
                runs["update"].append(update)
                runs["bare"].append(bench.bare_copy())
            runs["small load"] = [bench.load_and_update(small)[0] for _ in range(arguments.repeats)]
            runs["latency"] = [bench.commit_to_row()]
            runs["sink"] = bench.through_kafka(small, arguments.repeats)
    report({name: usage.best_of(figures) for name, figures in runs.items()})
    return 0


if __name__ == "__main__":
    sys.exit(main())
