"""Follows every table that a pattern matches, which takes a config file."""

from pathlib import Path

from e2e import model, program
from e2e.config_file import write_config
from e2e.events import assert_same_events
from e2e.fixtures import OpenPipeline
from e2e.lake import orders
from lakes.warehouse import Warehouse


def run_once(warehouse: Warehouse, pattern: str, brokers: str, folder: Path) -> None:
    """The pipeline has the name of the warehouse's namespace."""
    top = {"name": warehouse.namespace, "brokers": brokers, "catalog": warehouse.uri, "slots": 1}
    top |= {f'properties."{key}"': value for key, value in warehouse.properties.items()}
    config = write_config(folder / "laketail.toml", top, [{"table": pattern}])
    program.run("run", "--config", config, "--once")


def assert_follows_all(
    warehouse: Warehouse, pattern: str, brokers: str, open_pipeline: OpenPipeline, folder: Path
) -> None:
    """Creates two tables in the warehouse's namespace, which the pattern must match."""
    tables = [warehouse.create(name) for name in ("a", "b")]
    for number, table in enumerate(tables):
        table.append(orders([number]))
    run_once(warehouse, pattern, brokers, folder)
    for table in tables:
        events = open_pipeline(warehouse.source(table), table.name, warehouse.namespace).events()
        assert_same_events(events, model.load_then_changes(table.states[1:]))
