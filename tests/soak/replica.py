"""A worker that is started again when killed."""

from collections.abc import Sequence
from pathlib import Path

from e2e.program import Worker


class Replica:
    """Each life's log lies beside the config."""

    def __init__(self, name: str, config: Path, options: Sequence[str]) -> None:
        self.name = name
        self._args: list[str | Path] = ["run", "--config", config, *options]
        self._logs = config.parent
        self.lives = 0
        self.start()

    def start(self) -> None:
        self.lives += 1
        self.worker = Worker(self._args, self._logs / f"{self.name}-{self.lives}.log")
