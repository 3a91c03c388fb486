from collections.abc import Callable
from typing import Any

import pytest

from e2e import program
from e2e.pipeline import Pipeline
from shards.partitions import PARTITIONS

Ask = Callable[..., list[Any]]


def in_shards(count: int) -> list[str]:
    return ["--partitions", str(PARTITIONS), "--shards", str(count)]


@pytest.fixture
def ask(pipeline: Pipeline) -> Ask:
    """Runs a command on the pipeline, and gives the JSON lines that it prints."""
    return lambda command, *args: program.json_lines(*command.split(), *pipeline.arguments, *args)
