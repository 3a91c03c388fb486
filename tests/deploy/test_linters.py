"""Files that only a Docker engine, a cluster or GitHub could run, each by its linter."""

from pathlib import Path

import pytest
import yaml

from deploy import chart, tools
from stack.binary import REPOSITORY


def test_the_dockerfiles() -> None:
    assert tools.hadolint(*REPOSITORY.glob("docker/**/Dockerfile")) == ""


@pytest.mark.parametrize("values", chart.VALUES)
def test_the_chart(values: str) -> None:
    assert "0 chart(s) failed" in tools.helm("lint", "--strict", chart.FOLDER, *chart.VALUES[values])


def test_the_manifests(tmp_path: Path) -> None:
    for values, options in chart.VALUES.items():
        (tmp_path / f"{values}.yaml").write_text(chart.render(*options))
    manifests = [*REPOSITORY.glob("docker/kubernetes/*.yaml"), *tmp_path.iterdir()]
    objects = [each for manifest in manifests for each in yaml.safe_load_all(manifest.read_text())]
    # It has no schemas for the Prometheus Operator's kinds.
    known = [each for each in objects if each["apiVersion"] != "monitoring.coreos.com/v1"]
    assert tools.kubernetes_validate("--strict", *manifests).count(" passed ") == len(known)


def test_the_workflows() -> None:
    assert tools.actionlint(*REPOSITORY.glob(".github/workflows/*.yaml")) == ""
