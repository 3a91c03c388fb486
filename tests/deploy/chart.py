"""The Helm chart, as Helm renders it."""

from pathlib import Path
from typing import Any

import yaml

from deploy import tools
from deploy.tools import Argument
from stack.binary import REPOSITORY

FOLDER = REPOSITORY / "docker/chart"
FULL_VALUES = Path(__file__).with_name("full_values.yaml")
FULL: list[Argument] = ["--values", FULL_VALUES]
VALUES: dict[str, list[Argument]] = {"default": [], "full": FULL}


def render(*options: Argument, source: Path = FOLDER) -> str:
    return tools.helm("template", "shop", source, *options)


def by_kind(manifest: str) -> dict[str, Any]:
    return {each["kind"]: each for each in yaml.safe_load_all(manifest)}
