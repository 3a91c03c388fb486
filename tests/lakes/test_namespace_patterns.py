"""Patterns with `*` in the namespace, in the catalogs that list namespaces in ways of their own."""

from pathlib import Path

import pytest

from e2e import model
from e2e.events import assert_same_events
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from lakes import patterns
from stack.kafka import Kafka


@pytest.mark.parametrize("kind", ["rest", "on_branch", "sqlite"])
def test_a_star_stays_within_its_level(
    kind: str, request: pytest.FixtureRequest, kafka: Kafka, open_pipeline: OpenPipeline, tmp_path: Path
) -> None:
    warehouse = request.getfixturevalue(kind)
    matched = [warehouse.create(inside=("dbt_a",)), warehouse.create(inside=("dbt_b",))]
    others = [warehouse.create(inside=inside) for inside in [(), ("raw",), ("dbt_a", "old")]]
    for number, table in enumerate([*matched, *others]):
        table.append(orders([number]))
    patterns.run_once(warehouse, f"{warehouse.namespace}*.dbt_*.orders", kafka.bootstrap, tmp_path)
    for table in [*matched, *others]:
        expected = model.load_then_changes(table.states[1:]) if table in matched else []
        assert_same_events(open_pipeline([table.name], table.name, warehouse.namespace).events(), expected)
