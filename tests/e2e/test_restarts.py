"""Each event arrives exactly once, however a worker ends."""

import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from e2e import model
from e2e.events import assert_same_events
from e2e.lake import RecordedTable, orders
from e2e.outcome import assert_delivered_once
from e2e.pipeline import LEAST_MEMORY, Pipeline
from faults.moments import stop_within_a_step
from stack.kafka import Kafka

# With the least memory allowed, a load of this size takes many transactions.
LARGE = 150_000


def write_until(stop: Event, table: RecordedTable) -> None:
    first = 100
    # The pause keeps the history within the hundred entries of the table's metadata log.
    while not stop.wait(1.5):
        table.append(orders(range(first, first + 5)))
        table.upsert(orders([1, first, first + 5], f"seen {first}"))
        table.delete(f"id = {first + 1}")
        first += 10


def test_a_follower_killed_among_commits_resumes(table: RecordedTable, pipeline: Pipeline) -> None:
    table.append(orders(range(1, 51)))
    worker = pipeline.follow("--partitions", "3")
    worker.wait_for("the load", lambda: pipeline.is_at(table.head.commit))
    loaded = pipeline.checkpoint()

    stop_writing = Event()
    with ThreadPoolExecutor(1) as background:
        writer = background.submit(write_until, stop_writing, table)
        try:
            worker.wait_for("four commits", lambda: pipeline.checkpoint_so_far().step >= loaded.step + 4)
            assert worker.stop(signal.SIGKILL) == -signal.SIGKILL
            # The write now under way may have reached the old worker; the one after it cannot have.
            after_the_kill = len(table.states) + 1
            worker = pipeline.follow("--partitions", "3")
            worker.wait_for(
                "a commit made after the kill",
                lambda: any(pipeline.is_at(state.commit) for state in table.states[after_the_kill:]),
            )
        finally:
            stop_writing.set()
            writer.result()

    worker.wait_for("the last commit", lambda: pipeline.is_at(table.head.commit))
    assert worker.stop(signal.SIGTERM) == 0
    assert_delivered_once(pipeline, table)


@pytest.mark.parametrize(
    ("by", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)], ids=["SIGKILL", "SIGTERM"]
)
def test_a_load_stopped_midway_resumes(
    kafka: Kafka, table: RecordedTable, pipeline: Pipeline, by: signal.Signals, status: int
) -> None:
    table.append(orders(range(LARGE)))
    assert stop_within_a_step(kafka, pipeline, by, "--partitions", "3", *LEAST_MEMORY) == status

    # End offsets count uncommitted records too, so no commit still in flight can have finished the load.
    assert 0 < pipeline.checkpoint_so_far().sent <= sum(pipeline.output.end_offsets()) < LARGE

    # The load must finish at the state that it began with, not at the new head.
    table.append(orders([LARGE, LARGE + 1]))
    table.delete(f"id = {LARGE}")
    worker = pipeline.follow("--partitions", "3", "--memory", "96MiB")
    worker.wait_for("the last commit", lambda: pipeline.is_at(table.head.commit))
    assert worker.stop(signal.SIGTERM) == 0
    assert_delivered_once(pipeline, table)


def test_once_goes_on_where_it_stopped(table: RecordedTable, pipeline: Pipeline) -> None:
    table.append(orders(range(1, 6)))
    pipeline.once()
    assert_delivered_once(pipeline, table)

    table.upsert(orders([2, 6], "shipped"))
    table.delete("id = 3")
    pipeline.once()
    assert_delivered_once(pipeline, table)

    caught_up = pipeline.checkpoint()
    pipeline.once()
    assert_delivered_once(pipeline, table)
    assert pipeline.checkpoint() == caught_up
    assert caught_up.commit == table.head.commit
    assert caught_up.step == pipeline.envelopes()[-1]["source"]["step"]


def test_a_follower_waits_for_a_tables_first_commit(table: RecordedTable, pipeline: Pipeline) -> None:
    worker = pipeline.follow()
    worker.wait_for("the first checkpoint", lambda: pipeline.is_at("empty"))
    table.append(orders([1, 2]))
    worker.wait_for("the first commit", lambda: pipeline.is_at(table.head.commit))
    assert worker.stop(signal.SIGTERM) == 0
    assert_same_events(pipeline.events(), model.changes(table.states))
