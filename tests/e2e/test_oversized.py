"""An event that is too large for its topic."""

import json

import pytest

from e2e import model
from e2e.events import assert_same_events
from e2e.fixtures import OpenPipeline
from e2e.lake import RecordedTable, orders
from e2e.outcome import assert_delivered_once, catch_up
from e2e.pipeline import Pipeline
from e2e.program import only_error
from stack.admin import Admin


@pytest.fixture(autouse=True)
def _one_large_row(table: RecordedTable, pipeline: Pipeline) -> None:
    table.append(orders(range(5)))
    pipeline.once()
    table.append([*orders([5, 6]), *orders([7], "secret" * 400_000), *orders([8])])


def test_it_stops_the_table_until_the_limit_is_raised(
    admin: Admin, table: RecordedTable, pipeline: Pipeline
) -> None:
    failed = pipeline.once(status=3)
    assert table.name in only_error(failed)
    assert "step 2, ordinal 2" in only_error(failed)
    assert "secret" not in failed.stderr
    assert pipeline.checkpoint().commit == table.states[1].commit

    admin.configure(table.name, "max.message.bytes", "5000000")
    pipeline.once()
    assert_delivered_once(pipeline, table)


def test_a_dead_letter_takes_its_place(
    table: RecordedTable, pipeline: Pipeline, open_pipeline: OpenPipeline
) -> None:
    letters = f"{table.name}.dead"
    for _ in range(2):
        pipeline.once("--dead-letter-topic", letters)
    events = model.load_then_changes(table.states[1:])
    assert_same_events(pipeline.events(), [event for event in events if event.after["id"] != 7])
    [[record]] = open_pipeline(table.in_catalog, letters).output.to_the_end()
    letter = json.loads(record.value)
    assert (letter["key"], letter["source"]["step"], letter["source"]["ordinal"]) == ({"id": 7}, 2, 2)


def test_a_running_worker_learns_that_the_limit_was_raised(
    admin: Admin, table: RecordedTable, pipeline: Pipeline
) -> None:
    worker = pipeline.follow("--dead-letter-topic", f"{table.name}.dead")
    catch_up(worker, pipeline, table)
    admin.configure(table.name, "max.message.bytes", "5000000")
    table.append(orders([9], "secret" * 400_000))
    catch_up(worker, pipeline, table)
    events = model.load_then_changes(table.states[1:])
    assert_same_events(pipeline.events(), [event for event in events if event.after["id"] != 7])


def test_small_events_fit_a_topic_that_refuses_full_batches(
    admin: Admin, table: RecordedTable, pipeline: Pipeline
) -> None:
    admin.configure(table.name, "max.message.bytes", "5000")
    table.append(orders(range(10, 3000)))
    pipeline.once("--dead-letter-topic", f"{table.name}.dead")
    events = model.load_then_changes(table.states[1:])
    assert_same_events(pipeline.events(), [event for event in events if event.after["id"] != 7])
