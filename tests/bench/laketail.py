"""laketail on the workloads that run to an end. Its times include starting up and creating its topics."""

from collections.abc import Callable, Sequence

from bench import usage
from bench.arena import PARTITIONS, Arena
from bench.usage import Figures
from bench.workloads import Workload
from stack import binary

CHANGES = "changes"


def run_once(
    arena: Arena,
    workload: Workload,
    copy: str | None = None,
    options: Sequence[str] = (),
    check: Callable[[str], None] | None = None,
) -> Figures:
    """`copy` is the URL of a copy of the workload's table, to read in its place."""
    table = workload.table
    folder = copy or str(table.folder)
    source = [folder, "--start", f"id:{table.snapshot(1)}"]
    if workload.is_load:
        # No file names one version of a Delta table, so that of its load has no second commit.
        source = [folder if table.is_delta else f"{folder}/{table.metadata(1).relative_to(table.folder)}"]

    def send(topic: str) -> Figures:
        sink = ["--brokers", arena.brokers, "--topic", topic, "--partitions", str(PARTITIONS)]
        sink += ["--format", workload.format]
        command = [str(binary.path()), "run", *source, "--once", *sink, *workload.options, *options]
        return usage.of_command(command, arena.scratch / "stdout")

    return arena.trial(send, workload.events, creates_topic=True, check=check)


def print_changes(arena: Arena, workload: Workload) -> Figures:
    since = f"id:{workload.table.snapshot(1)}"
    lines = arena.scratch / "changes.json"
    command = [str(binary.path()), "changes", str(workload.table.folder), "--from", since, *workload.options]
    figures = usage.of_command(command, lines)
    arena.check_file(lines, workload.events.without_keys())
    return figures
