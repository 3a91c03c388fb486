"""SIGKILL within a transaction that holds several chunks of a large step."""

import base64
import random
from collections.abc import Callable

from e2e.lake import RecordedTable, orders
from e2e.outcome import assert_goes_on
from e2e.pipeline import LEAST_MEMORY, Pipeline, kafka_options
from faults.moments import SAME_POD, kill_at
from stack.proxy import Api, Proxy, Request, Trap

# With the least memory a chunk ends at 5.3 MiB, or one part later. On the wire it is less than this.
MORE_THAN_A_CHUNK = 7 << 20
# A chunk that takes longer to fill than a poll is committed as it is.
FLAGS = (*SAME_POD, *LEAST_MEMORY, "--poll", "1s", *kafka_options({"compression.type": "none"}))
# Their file is too large for any lane but the one whose chunks are fed.
ROWS = 10_000
NOISE_BYTES = 3_000


def append_large_step(table: RecordedTable) -> None:
    first, noise = len(table.head.rows), random.Random(len(table.states))
    rows = orders(range(first, first + ROWS))
    table.append([row | {"status": base64.b64encode(noise.randbytes(NOISE_BYTES)).decode()} for row in rows])


def once_fed(pipeline: Pipeline, api: Api) -> Callable[[Request], bool]:
    """Matches a request of a transaction that already has more events than a chunk can hold."""
    in_transaction = 0

    def matches(request: Request) -> bool:
        nonlocal in_transaction
        is_fed = in_transaction > MORE_THAN_A_CHUNK
        if request.produces_to(pipeline.output.topic):
            in_transaction += len(request.body)
        elif request.api == Api.END_TXN:
            in_transaction = 0
        return is_fed and request.api == api

    return matches


def strike(trap: Trap, pipeline: Pipeline, table: RecordedTable) -> None:
    """A slow machine may commit every chunk of a step alone. Then the table gets another."""
    worker = pipeline.start(["run", *pipeline.arguments, *FLAGS])
    for _ in range(5):
        worker.wait_for(
            "the trap or the head", lambda: trap.sprung.is_set() or pipeline.is_at(table.head.commit)
        )
        if trap.sprung.is_set():
            return kill_at(trap, worker)
        append_large_step(table)
    raise AssertionError("no transaction was fed")


def test_all_of_its_chunks_are_committed_or_none(
    proxy: Proxy, table: RecordedTable, pipeline: Pipeline
) -> None:
    table.iceberg.transaction().set_properties({"write.parquet.page-row-limit": 200}).commit_transaction()
    append_large_step(table)
    strike(proxy.before(once_fed(pipeline, Api.PRODUCE)), pipeline, table)
    strike(proxy.before(once_fed(pipeline, Api.END_TXN)), pipeline, table)
    strike(proxy.after(once_fed(pipeline, Api.END_TXN)), pipeline, table)

    # The first two kills left more than a chunk each, which nobody may see.
    visible = sum(map(len, pipeline.output.to_the_end()))
    aborted = sum(pipeline.output.end_offsets()) - visible
    assert aborted * 2 * NOISE_BYTES > 2 * MORE_THAN_A_CHUNK
    assert_goes_on(pipeline.follow(*SAME_POD), pipeline, table)
