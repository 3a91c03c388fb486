"""The cache of written histories, by engine and seed."""

import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from differential import delta_rs_writer, delta_spark_writer, flink_writer, spark_writer
from differential.history import History
from stack import cache

# Raise it when a change makes a seed write or record something else.
GENERATOR_VERSION = 1
ENGINES = {
    "spark": spark_writer.writer,
    "flink": flink_writer.writer,
    "delta-rs": delta_rs_writer.writer,
    "delta-spark": delta_spark_writer.writer,
}

# The ones that every run of the tests checks.
USUAL_SEEDS = {"spark": 9, "flink": 3, "delta-rs": 14, "delta-spark": 14}


def table_folder(engine: str, seed: int) -> Path:
    return _warehouse() / engine / f"seed_{seed}"


def history_file(engine: str, seed: int) -> Path:
    """Saved last, so it also marks the table as complete."""
    return table_folder(engine, seed).with_suffix(".json")


def load(engine: str, seed: int) -> tuple[Path, History]:
    return table_folder(engine, seed), History.load(history_file(engine, seed))


def write_missing(engine: str, seeds: Sequence[int]) -> None:
    with cache.lock(f"differential-{engine}"):
        if missing := [seed for seed in seeds if not history_file(engine, seed).exists()]:
            _write(engine, missing)


def _write(engine: str, seeds: Sequence[int]) -> None:
    with ENGINES[engine](_warehouse()) as write:
        for seed in seeds:
            started, folder = time.monotonic(), table_folder(engine, seed)
            shutil.rmtree(folder, ignore_errors=True)
            history = write(seed, folder)
            history.save(history_file(engine, seed))
            seconds = time.monotonic() - started
            print(
                f"{engine} wrote seed {seed}: {len(history.states)} commits in {seconds:.1f} s",
                file=sys.stderr,
            )


def _warehouse() -> Path:
    return cache.root() / f"differential-{GENERATOR_VERSION}"
