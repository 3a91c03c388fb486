"""`--heartbeat`: what a heartbeat says, when there is none, and that it never overtakes its events."""

import json
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event
from typing import Any

import pytest
from confluent_kafka import Producer

from e2e import program
from e2e.fixtures import Configure
from e2e.lake import Lake, RecordedTable, orders, with_rows
from e2e.outcome import assert_delivered_once
from e2e.pipeline import LEAST_MEMORY, Pipeline
from e2e.program import Worker, only_error
from faults import moments
from faults.moments import SAME_POD, kill_at, reach, watch
from operating.checking import check, only
from stack.admin import Admin
from stack.kafka import Kafka
from stack.proxy import Api, Proxy, Trap
from stack.topics import TopicReader

OFTEN = ("--heartbeat", "50ms")
Beat = dict[str, Any]
# A heartbeat, with how far each partition of the events could be read as it arrived.
Arrival = tuple[Beat, list[int]]


@pytest.fixture
def beats(kafka: Kafka, pipeline: Pipeline) -> Iterator[TopicReader]:
    with closing(TopicReader(kafka.bootstrap, f"{pipeline.name}.heartbeats")) as reader:
        yield reader


def heard(beats: TopicReader, table: RecordedTable) -> list[Beat]:
    records = [record for partition in beats.so_far() for record in partition]
    return [json.loads(record.value) for record in records if record.key == table.name.encode()]


def hear_head(worker: Worker, beats: TopicReader, table: RecordedTable) -> None:
    commit = table.head.commit
    worker.wait_for(
        "a heartbeat at the head", lambda: any(b["commit"] == commit for b in heard(beats, table))
    )


@contextmanager
def listening(kafka: Kafka, topic: str, table: RecordedTable) -> Iterator[list[Arrival]]:
    """The list grows in the background."""
    arrivals: list[Arrival] = []
    is_over = Event()

    def listen() -> None:
        with (
            closing(TopicReader(kafka.bootstrap, topic)) as beats,
            closing(TopicReader(kafka.bootstrap, table.name)) as events,
        ):
            while not is_over.is_set():
                if new := heard(beats, table)[len(arrivals) :]:
                    ends = events.readable_ends()
                    arrivals.extend((beat, ends) for beat in new)

    with ThreadPoolExecutor(1) as pool:
        listener = pool.submit(listen)
        try:
            yield arrivals
        finally:
            is_over.set()
            listener.result()


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def test_it_is_off_unless_asked_for_and_a_single_run_sends_one(
    admin: Admin, table: RecordedTable, pipeline: Pipeline, beats: TopicReader
) -> None:
    assert beats.topic in {finding["subject"] for finding in check(pipeline, *OFTEN)}
    assert beats.topic not in admin.topics()

    table.append(orders([10]))
    began = now_ms()
    pipeline.once(*OFTEN)
    beats.to_the_end()
    [beat] = heard(beats, table)
    assert began <= beat.pop("ts_ms") <= now_ms()
    assert beat == {"table": table.name, "commit": table.head.commit, "step": 2}


def test_a_stopped_table_has_none_while_a_quiet_one_goes_on(
    kafka: Kafka, lake: Lake, configure: Configure
) -> None:
    quiet, stopping = with_rows(lake, "quiet", "stopping")
    tables = {"table": quiet.name}, {"table": stopping.name}
    # Only the heartbeats make it look at the tables.
    pipeline = configure(*tables, heartbeat="100ms", poll="1h", slots=2)
    worker = pipeline.start(["run", *pipeline.arguments])
    with closing(TopicReader(kafka.bootstrap, f"{pipeline.name}.heartbeats")) as beats:
        hear_head(worker, beats, stopping)
        stopping.append(orders([10], "x" * 2_000_000))
        committed = now_ms()
        worker.wait_for_log("This table has stopped")
        count = len(heard(beats, quiet))
        worker.wait_for("more heartbeats", lambda: len(heard(beats, quiet)) >= count + 5)
        assert worker.stop(signal.SIGTERM) == 0
        assert len(beats.to_the_end()) == 2

        assert {beat["commit"] for beat in heard(beats, stopping)} == {stopping.states[1].commit}
        assert heard(beats, stopping)[-1]["ts_ms"] <= committed < heard(beats, quiet)[-1]["ts_ms"]
        assert {(beat["commit"], beat["step"]) for beat in heard(beats, quiet)} == {(quiet.head.commit, 1)}


def test_a_fenced_worker_commits_none(
    proxy: Proxy, table: RecordedTable, pipeline: Pipeline, beats: TopicReader
) -> None:
    trap = moments.before_commit(proxy, pipeline)
    worker = pipeline.follow(*SAME_POD, *OFTEN)
    reach(trap, worker)
    worker.stop(signal.SIGKILL)
    assert sum(beats.end_offsets()) == 1

    successor = pipeline.follow(*SAME_POD)
    table.append(orders([10]))
    successor.wait_for("the commit", lambda: pipeline.is_at(table.head.commit))
    trap.release()
    assert trap.answered.wait(30)
    assert beats.to_the_end() == [[]]


def test_it_never_arrives_before_its_events(
    kafka: Kafka, proxy: Proxy, table: RecordedTable, pipeline: Pipeline, beats: TopicReader
) -> None:
    def within_a_heartbeat(proxy: Proxy, _: Pipeline) -> Trap:
        return proxy.after(lambda request: request.produces_to(beats.topic))

    def wait_for_head(worker: Worker, arrivals: list[Arrival]) -> None:
        worker.wait_for(
            "a heartbeat at the head", lambda: arrivals and arrivals[-1][0]["commit"] == table.head.commit
        )

    requests = watch(proxy, lambda request: request.api in (Api.PRODUCE, Api.END_TXN, Api.INIT_PRODUCER_ID))
    committed_ms = {}
    kills = [moments.mid_chunk, moments.before_commit, moments.after_committed_events, within_a_heartbeat]
    with listening(kafka, beats.topic, table) as arrivals:
        for number, moment in enumerate(kills):
            # It takes several transactions.
            table.append(orders(range(3_000 * number + 10, 3_000 * (number + 1))))
            committed_ms[table.head.commit] = now_ms()
            kill_at(moment(proxy, pipeline), pipeline.follow(*SAME_POD, *LEAST_MEMORY, *OFTEN))
            worker = pipeline.follow(*SAME_POD, *OFTEN)
            wait_for_head(worker, arrivals)
            table.upsert(orders(range(10), f"round {number}"))
            committed_ms[table.head.commit] = now_ms()
            wait_for_head(worker, arrivals)
            worker.stop(signal.SIGKILL)
    pipeline.once(*SAME_POD)
    assert_delivered_once(pipeline, table)

    commits = [state.commit for state in table.states]
    assert {beat["commit"] for beat, _ in arrivals} >= committed_ms.keys()
    last_offsets = {}
    for partition, records in enumerate(pipeline.output.to_the_end()):
        for record in records:
            source = json.loads(record.value)["source"]
            last_offsets[partition, source["commit"], source["step"]] = record.offset
    for beat, ends in arrivals:
        reached = commits.index(beat["commit"])
        for (partition, commit, step), offset in last_offsets.items():
            is_vouched_for = commits.index(commit) <= reached
            assert is_vouched_for == (step <= beat["step"]), beat
            assert offset < ends[partition] or not is_vouched_for, beat
        assert all(beat["ts_ms"] <= committed_ms[later] for later in commits[reached + 1 :]), beat

    # One broker writes a transaction's markers almost at once, so the listener could not see these two swap.
    topics = set()
    for request in requests:
        if request.api != Api.PRODUCE:
            topics.clear()
        topics |= {topic for topic in (beats.topic, table.name) if request.produces_to(topic)}
        assert len(topics) < 2, "a heartbeat shares a transaction with events"


def test_on_a_shared_topic_it_waits_until_its_events_can_be_read(
    kafka: Kafka, table: RecordedTable, pipeline: Pipeline, beats: TopicReader
) -> None:
    other_slot = Producer({"bootstrap.servers": kafka.bootstrap, "transactional.id": f"{table.name}.other"})
    other_slot.init_transactions(60)
    other_slot.begin_transaction()
    other_slot.produce(table.name, b"{}", partition=2)
    assert other_slot.flush(60) == 0

    table.append(orders(range(10, 30)))
    pipeline.once("--share-topic", *OFTEN)
    assert pipeline.checkpoint().commit == table.head.commit
    assert beats.to_the_end() == [[]]

    other_slot.abort_transaction(60)
    assert_delivered_once(pipeline, table)
    pipeline.once("--share-topic", *OFTEN)
    beats.to_the_end()
    assert [beat["commit"] for beat in heard(beats, table)] == [table.head.commit]


def test_its_topic_takes_nothing_else(pipeline: Pipeline, beats: TopicReader) -> None:
    flags = *OFTEN, "--dead-letter-topic", beats.topic
    assert "Give those another topic" in only_error(pipeline.once(*flags, status=2))
    assert beats.topic in only("failed", check(pipeline, *flags, status=2))[1]


@pytest.mark.parametrize("flags", [OFTEN, ["--headers"]])
def test_a_mirror_refuses_what_only_kafka_has(table: RecordedTable, tmp_path: Path, flags: list[str]) -> None:
    done = program.run("run", *table.in_catalog, "--into", f"sqlite:///{tmp_path}/copy.db", *flags, status=2)
    assert f"{flags[0]} is for Kafka" in only_error(done)
