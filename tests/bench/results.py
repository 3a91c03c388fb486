"""What a run has measured so far, and its form on disk."""

import json
import os
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from bench import usage
from bench.usage import Figures
from stack import kafka, spark

Results = dict[str, dict[str, Figures]]
"""By workload, then by contestant."""

GAVE_UP = "gave_up_after_s"
"""The only figure of a contestant that ran out of time."""


@dataclass
class Run:
    conditions: dict[str, Any]
    results: Results = field(default_factory=dict)
    failures: dict[str, list[str]] = field(default_factory=dict)
    """By workload."""

    def add(self, workload: str, contestant: str, figures: Figures) -> None:
        """Keeps the best of a contestant's repeats."""
        contestants = self.results.setdefault(workload, {})
        contestants[contestant] = usage.best_of([contestants.get(contestant, figures), figures])

    def fail(self, workload: str, why: str) -> None:
        self.failures.setdefault(workload, []).append(why)

    def update(self, later: "Run") -> None:
        """Each workload that ran again replaces its figures and its failures."""
        for workload in later.results:
            self.failures.pop(workload, None)
        self.results |= later.results
        self.failures |= later.failures

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=2) + "\n")


def load(path: Path) -> Run:
    return Run(**json.loads(path.read_text()))


def machine() -> dict[str, Any]:
    versions = {"kafka": kafka.VERSION, "iceberg": spark.ICEBERG_VERSION, "delta": spark.DELTA_VERSION}
    versions |= {package: version(package) for package in ("pyspark", "duckdb", "deltalake", "pyiceberg")}
    return {
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "versions": versions,
    }
