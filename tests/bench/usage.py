"""What a process cost in time and memory."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

from bench import native
from stack import binary

Figures = dict[str, float]

TIMEOUT_SECONDS = 1_800


class FailedError(Exception):
    """A contestant ended with an error, or too early."""


class GaveUpError(Exception):
    """A contestant ran out of time."""

    def __init__(self, seconds: float, part: str = "") -> None:
        super().__init__(f"{part or 'it'} had not ended after {seconds:g} s")
        self.seconds = seconds
        self.part = part


def of_command(command: Sequence[str | Path], output: Path, seconds: float = TIMEOUT_SECONDS) -> Figures:
    """From its start to its end."""
    with tempfile.NamedTemporaryFile() as report, output.open("wb") as stdout:
        try:
            done = subprocess.run(
                [native.program("usage"), report.name, *command],
                stdout=stdout,
                stderr=subprocess.PIPE,
                text=True,
                env=binary.environment(),
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise GaveUpError(seconds) from None
        if done.returncode != 0:
            raise FailedError(f"exit status {done.returncode}: {done.stderr[-2_000:].strip()}")
        return dict(json.load(report))


@contextmanager
def of_running(pid: int) -> Iterator[Figures]:
    """The figures are filled in when the block ends. The peak is that of the process's whole life."""
    figures: Figures = {}
    cpu, wall = _cpu_seconds(pid), time.monotonic()
    yield figures
    figures.update(wall_s=time.monotonic() - wall, cpu_s=_cpu_seconds(pid) - cpu, peak_mib=_peak_mib(pid))


def best_of(runs: Sequence[Figures]) -> Figures:
    """The lowest of each time, but the highest peak: memory is a limit that every run must keep."""
    return {name: (max if name == "peak_mib" else min)(run[name] for run in runs) for name in runs[0]}


def _cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def _peak_mib(pid: int) -> float:
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) / 1024
    raise FailedError("the process ended while it was being measured")
