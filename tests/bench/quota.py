"""Measures a load into a broker that throttles it, and the same load with no quota.

The exit status is 1 if a transaction was aborted, an event is missing, or waiting took too much of a core.
"""

import argparse
import os
import random
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from confluent_kafka import Consumer, TopicPartition
from deltalake import write_deltalake

from bench import usage
from bench.usage import FailedError, Figures
from stack import binary
from stack.kafka import Kafka
from stack.topics import TopicReader

BYTES_A_SECOND = 300_000
MOST_OF_A_CORE = 0.05


class Workload(NamedTuple):
    name: str
    rows: int
    note_bytes: int
    partitions: int


# Narrow rows cost the most CPU, and in one partition their batches queue behind each other. Wide rows fill a
# transaction with more than the quota lets through before it times out.
WORKLOADS = (Workload("narrow", 200_000, 80, 1), Workload("wide", 12_000, 4_000, 4))


def write_table(folder: Path, workload: Workload) -> None:
    """Random notes keep compression from lifting the quota."""
    draw = random.Random(1)
    notes = [draw.randbytes(workload.note_bytes // 2).hex() for _ in range(workload.rows)]
    write_deltalake(folder, pa.table({"id": range(workload.rows), "note": notes}))


def records_in(brokers: str, topic: str, partitions: int) -> int:
    """Those of aborted transactions too."""
    settings = {"group.id": "bench", "isolation.level": "read_uncommitted", "enable.partition.eof": True}
    with closing(Consumer({"bootstrap.servers": brokers, **settings})) as consumer:
        consumer.assign([TopicPartition(topic, number, 0) for number in range(partitions)])
        records = ends = 0
        while ends < partitions:
            message = consumer.poll(60)
            if message is None:
                raise FailedError(f"could not read {topic} to its end")
            if message.error():
                ends += 1
            else:
                records += 1
    return records


def load(brokers: str, table: Path, workload: Workload, client_id: str) -> Figures:
    topic = f"{client_id}-{workload.name}"
    flags = ["--brokers", brokers, "--kafka", f"client.id={client_id}", "--name", topic, "--topic", topic]
    flags += ["--key", "id", "--partitions", str(workload.partitions)]
    figures = usage.of_command([binary.path(), "run", table, "--once", *flags], table.with_name("stdout"))
    with closing(TopicReader(brokers, topic)) as reader:
        committed = sum(map(len, reader.to_the_end()))
    if committed != workload.rows:
        raise FailedError(f"{committed} events for {workload.rows} rows")
    return figures | {"aborted": records_in(brokers, topic, workload.partitions) - committed}


def main() -> int:
    argparse.ArgumentParser(prog="python -m bench.quota", description=__doc__).parse_args()
    os.environ.setdefault("LAKETAIL_BIN", str(binary.REPOSITORY / "target/release/laketail"))
    is_met = True
    with Kafka() as kafka, tempfile.TemporaryDirectory(prefix="laketail-bench-") as scratch:
        print("| Quota | Rows | Seconds | Share of a core | Aborted events |\n|---|---|---|---|---|")
        for workload in WORKLOADS:
            table = Path(scratch) / workload.name
            write_table(table, workload)
            load(kafka.bootstrap, table, workload, "warm-up")
            # A client id's quota remembers its past, so each load has its own.
            throttled = f"throttled-{workload.name}"
            kafka.limit_produce(throttled, BYTES_A_SECOND)
            for client_id, quota in ("free", "none"), (throttled, f"{BYTES_A_SECOND // 1000} KB/s"):
                figures = load(kafka.bootstrap, table, workload, client_id)
                seconds, aborted = figures["wall_s"], figures["aborted"]
                share = figures["cpu_s"] / seconds
                print(f"| {quota} | {workload.name} | {seconds:.2f} | {share:.1%} | {aborted} |", flush=True)
                is_met &= aborted == 0 and (client_id == "free" or share < MOST_OF_A_CORE)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
