"""Plays recorded table histories with 1, 3 and 4 shards, and compares the topics partition by partition."""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from e2e import program
from shards.partitions import PARTITIONS, Entry, held
from stack import cases
from stack.kafka import Kafka
from stack.topics import TopicReader

_COUNTS = (1, 3, 4)


def play(case: cases.Case, count: int, brokers: str, scratch: Path) -> list[list[Entry]]:
    topic = f"history-{uuid4().hex[:12]}"
    table = scratch / topic / "history"
    command: list[str | Path] = ["run", table, "--once", "--brokers", brokers, "--topic", topic]
    command += [
        "--partitions",
        str(PARTITIONS),
        "--shards",
        str(count),
        "--start",
        case.get("start", "empty"),
    ]
    for stage in cases.stages(case, table):
        program.run(*command, *cases.arguments(case), status=stage.get("exit", 0))
    with closing(TopicReader(brokers, topic)) as output:
        return held(output)


def judge(case: cases.Case, brokers: str, scratch: Path) -> str:
    if cases.changes_its_key(case):
        return "with a key that changes"
    try:
        whole, *split = (play(case, count, brokers, scratch) for count in _COUNTS)
        for count, partitions in zip(_COUNTS[1:], split, strict=True):
            assert partitions == whole, f"{count} shards sent {partitions}, and one sent {whole}"
    except AssertionError as failure:
        print(f"FAIL {case['file'].name}: {str(failure)[-1000:]}", flush=True)
        return "failed"
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m shards.histories", description=__doc__)
    parser.add_argument("cases", type=Path, help="the folder of cases")
    parser.add_argument("name", nargs="?", default="", help="only the cases whose names hold this")
    arguments = parser.parse_args()
    chosen = [case for case in cases.read_all(arguments.cases) if arguments.name in case["file"].name]
    # A run mostly waits for the broker.
    with Kafka() as kafka, tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(4) as pool:
        outcomes = Counter(pool.map(lambda case: judge(case, kafka.bootstrap, Path(scratch)), chosen))
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return 1 if outcomes["failed"] or not outcomes["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
