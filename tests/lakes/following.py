"""What the tests do with a pipeline, and the events that they expect of it."""

import signal

from e2e import model
from e2e.events import Event, assert_same_events
from e2e.lake import RecordedTable, orders
from e2e.model import State
from e2e.pipeline import Pipeline
from e2e.program import Worker


def catch_up(worker: Worker, pipeline: Pipeline, table: RecordedTable) -> None:
    worker.wait_for(f"commit {table.head.commit}", lambda: pipeline.is_at(table.head.commit))


def load(pipeline: Pipeline, table: RecordedTable, *options: str) -> Worker:
    """Makes the table's first commit, and starts a worker that has loaded it."""
    table.append(orders(range(1, 11)))
    worker = pipeline.follow(*options)
    catch_up(worker, pipeline, table)
    return worker


def change(table: RecordedTable) -> None:
    """Three commits after `load`: an append, updates beside an insert, and a delete."""
    table.append(orders(range(11, 21)))
    table.upsert(orders([2, 12, 21], "shipped"))
    table.delete("id in (3, 13)")


def assert_ends_exact(worker: Worker, pipeline: Pipeline, table: RecordedTable) -> None:
    catch_up(worker, pipeline, table)
    assert worker.stop(signal.SIGTERM) == 0
    assert_same_events(pipeline.events(), model.load_then_changes(table.states[1:]))


def assert_follows(pipeline: Pipeline, table: RecordedTable, *options: str) -> None:
    """A load, commits made while the worker runs, and one made while it does not."""
    worker = load(pipeline, table, *options)
    change(table)
    catch_up(worker, pipeline, table)
    assert worker.stop(signal.SIGTERM) == 0
    table.append(orders([22, 23]))
    pipeline.once(*options)
    assert_same_events(pipeline.events(), model.load_then_changes(table.states[1:]))


def load_then(first: State, *moves: tuple[str, State]) -> list[Event]:
    """A load, then a step with the given reason to each state. Every step must have events."""
    events = model.load_then_changes([first, *(state for _, state in moves)])
    reasons = ["load", *(reason for reason, _ in moves)]
    return [event._replace(reason=reasons[event.step]) for event in events]
