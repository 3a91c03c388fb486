"""Writes the file that `run --config` reads."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path


def write_config(path: Path, top: Mapping[str, object], tables: Sequence[Mapping[str, object]]) -> Path:
    path.write_text(config_text(top, tables))
    return path


def config_text(top: Mapping[str, object], tables: Sequence[Mapping[str, object]]) -> str:
    return "\n[[tables]]\n".join(map(_section, [top, *tables]))


def _section(settings: Mapping[str, object]) -> str:
    return "".join(f"{key} = {_value(value)}\n" for key, value in settings.items())


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(key)} = {_value(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value)
