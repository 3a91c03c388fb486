"""What every shape provides, and what they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench import usage
from bench.arena import Arena
from bench.contestants import Parts
from bench.usage import Figures, GaveUpError
from stack import binary

MEMORY = ("--memory", "256MiB")


class Shape(ABC):
    peer = ""
    """Empty if no peer does the same job."""
    is_repeated = False
    """Most shapes are judged by a peak or a wide margin, for which one run is enough."""

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Writes every commit beforehand. Measuring leaves the folder as it is."""

    @abstractmethod
    def measure(self, arena: Arena, folder: Path) -> Parts:
        """Gives a part's figures only once its output has been checked."""

    def measure_peer(self, arena: Arena, folder: Path) -> Parts:
        return []


@contextmanager
def part(name: str) -> Iterator[None]:
    """Names the part in which a contestant gives up."""
    try:
        yield
    except GaveUpError as error:
        raise GaveUpError(error.seconds, name) from None


def output(arena: Arena) -> Path:
    return arena.scratch / "output.json"


def run_laketail(arena: Arena, name: str, *arguments: str | Path) -> Figures:
    """One part. It prints to `output`."""
    with part(name):
        return usage.of_command([binary.path(), *arguments], output(arena), arena.patience)
