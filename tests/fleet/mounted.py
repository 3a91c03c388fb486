"""Files as Kubernetes mounts a ConfigMap or a Secret."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp

from e2e.config_file import config_text
from e2e.program import Worker

CONFIG = "laketail.toml"
TAKEN = "its settings are in force"
REFUSED = "the old settings stay"


class Mounted:
    """Each file is a link into `..data`, which is a link to the latest version. An update swaps that one."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.config = folder / CONFIG
        self._texts: dict[str, str] = {}

    def reference(self, name: str) -> str:
        return f"${{file:{self.folder / name}}}"

    def configure(self, top: Mapping[str, object], tables: Sequence[Mapping[str, object]]) -> None:
        self.update({CONFIG: config_text(top, tables)})

    def update(self, texts: Mapping[str, str]) -> None:
        self._texts |= texts
        version = Path(mkdtemp(prefix="..", dir=self.folder))
        for name, text in self._texts.items():
            (version / name).write_text(text)
        data, new = self.folder / "..data", self.folder / "..data_tmp"
        old = data.resolve() if data.exists() else None
        new.symlink_to(version.name)
        new.rename(data)
        for name in self._texts:
            if not (self.folder / name).is_symlink():
                (self.folder / name).symlink_to(f"..data/{name}")
        if old:
            shutil.rmtree(old)


def then_logs(worker: Worker, change: Callable[[], object], text: str) -> str:
    """Makes the change, and gives the first line after it that has the text."""
    start = len(worker.log)
    change()

    def line() -> str | None:
        return next((line for line in worker.log[start:].split("\n")[:-1] if text in line), None)

    return worker.wait_for(f"{text!r} in its log", line)
