"""A laketail process that does not end by itself."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.arena import Arena
from bench.usage import FailedError, GaveUpError
from stack import binary


@dataclass(frozen=True)
class Follower:
    process: subprocess.Popen[bytes]
    output: Path
    log: Path

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def wait_for_lines(self, count: int, seconds: float) -> None:
        """Until it has printed that many in all."""
        deadline = time.monotonic() + seconds
        while self.output.read_bytes().count(b"\n") < count:
            if not self.is_alive():
                raise FailedError(f"exit status {self.process.returncode}")
            if time.monotonic() > deadline:
                raise GaveUpError(seconds)
            time.sleep(0.02)


@contextmanager
def running(arena: Arena, arguments: Sequence[str | Path]) -> Iterator[Follower]:
    output = arena.scratch / "follower.json"
    log = arena.scratch / "follower.log"
    command = [binary.path(), *arguments]
    with (
        output.open("wb") as stdout,
        log.open("wb") as stderr,
        subprocess.Popen(command, stdout=stdout, stderr=stderr, env=binary.environment()) as process,
    ):
        try:
            yield Follower(process, output, log)
        except FailedError as failure:
            raise FailedError(f"{failure}\n{log.read_text()[-2_000:].strip()}") from None
        finally:
            process.kill()
