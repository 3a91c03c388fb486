"""Runs a command, and keeps what it spills. Spill files have no name, so they are opened through /proc."""

import os
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from e2e.pipeline import LEAST_MEMORY
from e2e.program import Argument
from stack import binary
from stack.waiting import wait_for


@dataclass
class Spy:
    folder: Path
    # Of all the commands so far.
    spills: list[bytes] = field(default_factory=list)
    output: bytes = b""

    def run(self, *args: Argument, status: int = 0) -> str:
        """With the least memory and the most logging. Gives its standard output."""
        flags: list[Argument] = [*LEAST_MEMORY, "--spill-dir", self.folder, "--log-level", "debug"]
        with ExitStack() as cleanup:
            stdout = cleanup.enter_context(TemporaryFile())
            stderr = cleanup.enter_context(TemporaryFile())
            command = [binary.path(), *args, *flags]
            process = subprocess.Popen(command, env=binary.environment(), stdout=stdout, stderr=stderr)
            cleanup.callback(process.kill)
            # An open file keeps its inode, so no later one has the same.
            by_inode: dict[int, BinaryIO] = {}

            def has_ended() -> bool:
                for file in self._open_spills(process.pid):
                    if by_inode.setdefault(os.fstat(file.fileno()).st_ino, file) is file:
                        cleanup.enter_context(file)
                    else:
                        file.close()
                return process.poll() is not None

            wait_for("the command to end", has_ended, 200, every=0.005)
            self.spills += [file.read() for file in by_inode.values()]
            stdout.seek(0)
            stderr.seek(0)
            printed, logged = stdout.read(), stderr.read()
        assert process.returncode == status, logged.decode()
        self.output += printed + logged
        return printed.decode()

    def _open_spills(self, pid: int) -> list[BinaryIO]:
        files: list[BinaryIO] = []
        with suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    if descriptor.readlink().parent != self.folder:
                        continue
                    file = descriptor.open("rb")
                    # The number may have passed to another file meanwhile.
                    if Path(f"/proc/self/fd/{file.fileno()}").readlink().parent == self.folder:
                        files.append(file)
                    else:
                        file.close()
        return files
