"""How many requests it takes to follow a table in S3: for an idle poll, and for a small commit."""

import io
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.arena import Arena
from bench.usage import FailedError, Figures
from e2e.lake import RecordedTable, orders
from e2e.pipeline import Pipeline
from lakes import warehouse
from lakes.following import assert_ends_exact, catch_up, load
from stack import rest
from stack.http_proxy import HttpProxy
from stack.minio import BUCKET, Minio

COMMITS = 10
IDLE_SECONDS = 5


def through_rest(arena: Arena, minio: Minio) -> Figures:
    with rest.start(minio) as uri, HttpProxy(uri) as catalog, HttpProxy(minio.url) as storage:
        lake = warehouse.in_rest(uri, minio.properties, minio.properties | {"s3.endpoint": storage.url})
        table = lake.create()
        return _count(
            arena, table, lake.at(catalog.url).source(table), {"catalog": catalog, "storage": storage}
        )


def by_folder(arena: Arena, minio: Minio) -> Figures:
    with TemporaryDirectory(dir=arena.scratch) as folder, HttpProxy(minio.url) as storage:
        reading = minio.properties | {"s3.endpoint": storage.url}
        lake = warehouse.in_sqlite(Path(folder), f"s3://{BUCKET}/folders", minio.properties, reading)
        with closing(lake.catalog):
            table = lake.create()
            return _count(arena, table, [*lake.by_url(table), "--trust-listing"], {"storage": storage})


def _count(
    arena: Arena, table: RecordedTable, source: Sequence[str], proxies: dict[str, HttpProxy]
) -> Figures:
    """A commit's requests are those of a kind (method, file type and status) that no idle poll makes."""
    pipeline = Pipeline(arena.brokers, source, table.name, f"laketail.{table.name}", arena.scratch)
    # Closing prints the worker's log, and stdout is the report's.
    with redirect_stdout(io.StringIO()), closing(pipeline):
        try:
            worker = load(pipeline, table)
            time.sleep(1)
            idle = _during(proxies, lambda: time.sleep(IDLE_SECONDS))

            def commit() -> None:
                for number in range(1, COMMITS + 1):
                    table.append(orders(range(100 * number, 100 * number + 10)))
                    catch_up(worker, pipeline, table)

            busy = _during(proxies, commit)
            assert_ends_exact(worker, pipeline, table)
        except (AssertionError, TimeoutError) as failure:
            raise FailedError(str(failure)) from None
    # Each poll makes one request of each of its kinds, so the commonest kind counts the polls.
    polls = max(times for seen in idle.values() for times in seen.values())
    figures: Figures = {}
    for name in proxies:
        figures[f"{name}_requests_per_idle_poll"] = round(idle[name].total() / polls, 1)
        figures[f"{name}_requests_per_commit"] = (
            sum(times for kind, times in busy[name].items() if kind not in idle[name]) / COMMITS
        )
    return figures


def _during(
    proxies: dict[str, HttpProxy], work: Callable[[], None]
) -> dict[str, Counter[tuple[str, str, int]]]:
    for proxy in proxies.values():
        proxy.exchanges.clear()
    work()
    return {
        name: Counter(
            (request.method, Path(request.path).suffix, response.status)
            for request, response in list(proxy.exchanges)
        )
        for name, proxy in proxies.items()
    }
