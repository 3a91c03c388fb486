"""The moments of a transaction at which a fault can strike."""

import signal
from collections.abc import Callable
from itertools import count

from e2e.pipeline import Pipeline, kafka_options
from e2e.program import Argument, Worker
from stack.kafka import Kafka
from stack.proxy import Api, Proxy, Request, Trap
from stack.waiting import wait_for

# With the least memory, a step of so many rows takes several transactions.
LARGE = 40_000
# A successor with the same name need not wait out the session of the worker that was killed.
SAME_POD = kafka_options({"group.instance.id": "pod-0"})
SHORT_SESSION = kafka_options({"session.timeout.ms": 6000})

Moment = Callable[[Proxy, Pipeline], Trap]


def after_init(proxy: Proxy, _: Pipeline) -> Trap:
    return proxy.after(lambda request: request.api == Api.INIT_PRODUCER_ID)


def before_any_event(proxy: Proxy, _: Pipeline) -> Trap:
    return proxy.before(lambda request: request.api == Api.ADD_PARTITIONS_TO_TXN)


def mid_chunk(proxy: Proxy, pipeline: Pipeline) -> Trap:
    """One batch of events has gone to the broker, and the next has not."""
    batches = count(1)
    return proxy.before(lambda request: request.produces_to(pipeline.output.topic) and next(batches) == 2)


def after_checkpoint(proxy: Proxy, pipeline: Pipeline) -> Trap:
    return proxy.after(lambda request: request.produces_to(pipeline.checkpoints.topic))


def before_commit(proxy: Proxy, _: Pipeline) -> Trap:
    return proxy.before(lambda request: request.api == Api.END_TXN)


def after_commit(proxy: Proxy, _: Pipeline) -> Trap:
    return proxy.after(lambda request: request.api == Api.END_TXN)


def after_committed_events(proxy: Proxy, pipeline: Pipeline) -> Trap:
    """Not the commit of a checkpoint alone."""
    batches = watch(proxy, lambda request: request.produces_to(pipeline.output.topic))
    return proxy.after(lambda request: request.api == Api.END_TXN and bool(batches))


def reach(trap: Trap, worker: Worker) -> None:
    worker.wait_for("the moment of the fault", trap.sprung.is_set)


def kill_at(trap: Trap, worker: Worker) -> None:
    reach(trap, worker)
    assert worker.stop(signal.SIGKILL) == -signal.SIGKILL
    trap.drop()


def stop_within_a_step(kafka: Kafka, pipeline: Pipeline, by: signal.Signals, *args: Argument) -> int:
    """Starts a worker, and signals it while its first events are being committed. Gives its status."""
    pipeline.address = kafka.proxy_bootstrap
    with Proxy(kafka.proxy_routes) as proxy:
        trap, worker = after_committed_events(proxy, pipeline), pipeline.follow(*args)
        reach(trap, worker)
        worker.send(by)
        trap.release()
        status = worker.status()
    pipeline.address = kafka.bootstrap
    wait_for("its checkpoint", lambda: (seen := pipeline.checkpoint_so_far()) and seen.sent)
    return status


def watch(proxy: Proxy, matches: Callable[[Request], bool]) -> list[Request]:
    """A list that grows by each such request, none of which is held."""
    seen: list[Request] = []

    def note(request: Request) -> bool:
        if matches(request):
            seen.append(request)
        return False

    proxy.before(note)
    return seen
