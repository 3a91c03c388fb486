"""Measures laketail and its peers, and prints the figures and then the verdict on each target.

The tables are written once and kept. Times are the best of the repeats, peaks the highest. The exit
status is 1 if a contestant failed or delivered wrong events; a missed target is only reported.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from bench import chart, floor, report, results, tables, writing
from bench.arena import BROKER_PROPERTIES, Arena
from bench.contest import PEERS, Contest, tables_by_workload
from bench.results import Run
from bench.shapes.listing import shapes
from bench.tables import DEFAULT_ROWS
from stack import binary, kafka

ALL_SHAPES = "shapes"


def parse_arguments() -> argparse.Namespace:
    known = list(tables_by_workload(DEFAULT_ROWS))
    parser = _parser(known)
    arguments = parser.parse_args()
    wanted = set(arguments.workloads or known)
    if ALL_SHAPES in wanted:
        wanted.remove(ALL_SHAPES)
        wanted.update(shapes(DEFAULT_ROWS))
    if unknown := wanted - set(known):
        parser.error(f"unknown workload {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if min(arguments.repeats, arguments.spark_repeats) < 1:
        parser.error("--repeats and --spark-repeats must be at least 1")
    if arguments.release and not arguments.release.is_file():
        parser.error(f"--release {arguments.release} is not a file")
    arguments.peers = [] if arguments.no_peers else arguments.peer or PEERS
    if arguments.chart and "spark" not in arguments.peers:
        parser.error("--chart compares with Spark, so Spark must be among the peers")
    arguments.workloads = [workload for workload in known if workload in wanted]
    return arguments


def _parser(known: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(known)}, {ALL_SHAPES} (default: all)")
    company = parser.add_mutually_exclusive_group()
    company.add_argument("--peer", action="append", choices=PEERS, help="repeatable (default: all)")
    company.add_argument("--no-peers", action="store_true", help="run only laketail, and any release")
    add("--release", type=Path, metavar="BINARY", help="a released laketail, to take turns with this one")
    add("--no-check", action="store_true", help="do not check the delivered events")
    add("--repeats", type=int, default=3, help="of each workload that runs to an end (default: 3)")
    add("--spark-repeats", type=int, default=2, help="after a run that warms Spark up (default: 2)")
    add(
        "--patience",
        type=float,
        default=30,
        metavar="SECONDS",
        help="for a peer or the release on one part of a shape (default: 30)",
    )
    add("--rows", type=int, default=DEFAULT_ROWS, help="scales the tables; the targets are for the default")
    add("--tables", type=Path, metavar="FOLDER", help="where to keep the tables (default: the tests' cache)")
    add("--write-only", action="store_true", help="write the tables and measure nothing")
    add("--json", type=Path, help="where to save the results (default: beside the tables)")
    add("--report", type=Path, nargs="+", metavar="JSON", help="print saved results; a later file wins")
    add("--chart", type=Path, help="draw an SVG chart there")
    return parser


def write_tables(arguments: argparse.Namespace) -> None:
    needed = tables_by_workload(arguments.rows)
    writing.write_missing(needed[workload] for workload in arguments.workloads)
    if "load" in arguments.workloads and "producer" in arguments.peers:
        floor.ready_made(needed["load"])


def measure(arguments: argparse.Namespace) -> Run:
    options = ("rows", "repeats", "spark_repeats", "patience", "no_check")
    run = Run(results.machine() | {option: getattr(arguments, option) for option in options})
    saved = arguments.json or tables.warehouse() / "results" / time.strftime("%Y%m%d-%H%M%S.json")
    print(f"measuring {binary.path()} into {saved}", file=sys.stderr)
    with (
        kafka.Kafka(properties=BROKER_PROPERTIES, heap="1g") as cluster,
        tempfile.TemporaryDirectory(prefix="laketail-bench-") as scratch,
    ):
        checks = not arguments.no_check
        arena = Arena(cluster.bootstrap, Path(scratch), arguments.repeats, checks, arguments.patience)
        arena.warm_up()
        contest = Contest(
            arena, arguments.rows, arguments.peers, arguments.release, arguments.spark_repeats, run, saved
        )
        contest.hold(arguments.workloads)
    return run


def combined(paths: list[Path]) -> Run:
    run = results.load(paths[0])
    for path in paths[1:]:
        run.update(results.load(path))
    return run


def main() -> int:
    arguments = parse_arguments()
    # Python's default for SIGTERM skips the `with` blocks that stop the broker and Spark.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ.setdefault("LAKETAIL_BIN", str(binary.REPOSITORY / "target/release/laketail"))
    if arguments.tables:
        tables.keep_in(arguments.tables)
    if arguments.report:
        run = combined(arguments.report)
    else:
        write_tables(arguments)
        if arguments.write_only:
            return 0
        run = measure(arguments)
    print(report.markdown(run))
    if arguments.chart:
        chart.draw(run.results, arguments.chart)
    return 1 if run.failures else 0


if __name__ == "__main__":
    sys.exit(main())
