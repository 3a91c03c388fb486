"""What one shard costs. Each has a worker of its own, as it would on a machine of its own."""

import json
import signal
from contextlib import ExitStack
from pathlib import Path

import psutil

from bench import usage
from bench.arena import Arena
from bench.usage import Figures
from bench.workloads import Workload
from e2e.program import Worker
from stack.admin import Admin

WORKLOADS = ("load", "cow", "dv", "shuffle")
COUNTS = (1, 4, 16)
_PARTITIONS = 16


def name_of(workload: str) -> str:
    return f"{workload}-shards"


def part(count: int) -> str:
    return f"one of {count}"


def costliest_shard(arena: Arena, workload: Workload, count: int) -> Figures:
    """The highest of each figure among the shards. They share the machine, so there is no wall time."""

    def send(topic: str) -> Figures:
        with ExitStack() as cleanup:
            return _send(arena, workload, count, topic, cleanup)

    def check(topic: str) -> None:
        arena.check_topic(topic, workload.events, _PARTITIONS)

    return arena.trial(send, workload.events, creates_topic=True, check=check)


def _send(arena: Arena, workload: Workload, count: int, topic: str, cleanup: ExitStack) -> Figures:
    table, link = workload.table, arena.scratch / topic
    source: list[str | Path] = [link, "--start", f"id:{table.snapshot(1)}"]
    if workload.is_load:
        source = [link / table.metadata(1).relative_to(table.folder)]
    command = ["run", *source, "--wait", "--as", "bench.orders", "--brokers", arena.brokers, "--topic", topic]
    command += ["--partitions", str(_PARTITIONS), "--shards", str(count), *workload.options]
    workers = [Worker(command, arena.scratch / f"shard-{number}.log") for number in range(count)]
    for worker in workers:
        cleanup.callback(worker.stop, signal.SIGKILL)
    admin = Admin(arena.brokers)
    workers[0].wait_for("a slot each", lambda: admin.slots_of_members(f"laketail.{topic}") == [1] * count)

    # The table appears only now, so that no worker begins with another's shard.
    read_before = [_bytes_read(worker) for worker in workers]
    with ExitStack() as measuring:
        costs = [measuring.enter_context(usage.of_running(worker.pid)) for worker in workers]
        link.symlink_to(table.folder)
        last = str(table.snapshot(1 if workload.is_load else 2))
        for worker in workers:
            _wait_for_step(worker, last)
    read = max(_bytes_read(worker) - before for worker, before in zip(workers, read_before, strict=True))
    highest = {name: max(cost[name] for cost in costs) for name in ("cpu_s", "peak_mib")}
    return highest | {"read_mib": read / 2**20}


def _wait_for_step(worker: Worker, commit: str) -> None:
    def has_sent() -> bool:
        whole_lines = worker.log.split("\n")[:-1]
        return any(json.loads(line).get("to") == commit for line in whole_lines)

    worker.wait_for(f"the step to {commit}", has_sent, usage.TIMEOUT_SECONDS)


def _bytes_read(worker: Worker) -> int:
    """Spill files count, and sockets do not."""
    return int(psutil.Process(worker.pid).io_counters().read_chars)
