"""Recorded table histories: JSON files that name a folder, and the files that each stage adds and removes."""

import gzip
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Case = dict[str, Any]


def read_all(folder: Path) -> Iterator[Case]:
    """Each has its own `file` too."""
    for file in sorted(folder.glob("*.json*")):
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        yield json.loads(text) | {"file": file}


def arguments(case: Case) -> list[str]:
    """What `run` needs to follow the case's folder."""
    branch = ["--branch", case["branch"]] if case.get("branch") else []
    return ["--trust-listing", *case["args"], *branch]


def changes_its_key(case: Case) -> bool:
    return any("key" in step for stage in case["stages"] for step in stage["steps"])


def stages(case: Case, table: Path) -> Iterator[dict[str, Any]]:
    """Yields each stage once its files are in `table`."""
    for stage in case["stages"]:
        source = case["file"].parent / stage.get("table", case["table"])
        everything = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
        for name in stage.get("remove", []):
            (table / name).unlink()
        for name in stage.get("add", everything):
            (table / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, table / name)
        yield stage
