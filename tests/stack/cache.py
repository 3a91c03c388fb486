"""The folder that keeps downloads between runs."""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def root() -> Path:
    path = Path(os.environ.get("LAKETAIL_TEST_CACHE") or Path.home() / ".cache" / "laketail").resolve()
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Makes the other processes that use this cache wait for the `with` block."""
    file = root() / "locks" / name.replace("/", "-")
    file.parent.mkdir(exist_ok=True)
    with file.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        yield


def folder(name: str, fill: Callable[[Path], None]) -> Path:
    """The cached folder `name`. `fill` makes its contents once; no caller ever sees it half made."""
    target = root() / name
    with lock(name):
        if not target.exists():
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=root()) as scratch:
                staged = Path(scratch) / "contents"
                staged.mkdir()
                fill(staged)
                target.parent.mkdir(parents=True, exist_ok=True)
                staged.rename(target)
    return target
