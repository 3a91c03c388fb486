"""The release misread some files, so its count of a step's events may not fit them as they are read now."""

import signal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
from pyarrow import orc

from e2e import forgery, program
from e2e.fixtures import OpenPipeline
from e2e.lake import Lake
from e2e.pipeline import LEAST_MEMORY, Pipeline
from e2e.test_data_files import imported
from faults.moments import stop_within_a_step
from stack.kafka import Kafka

LARGE = 150_000


@pytest.fixture
def pipeline(kafka: Kafka, lake: Lake, open_pipeline: OpenPipeline, tmp_path: Path) -> Pipeline:
    """It has sent part of a filtered load of pyarrow's ORC times before 1970."""
    times = pa.array(range(-LARGE, 0), pa.timestamp("us"))
    orc.write_table(pa.table({"v": times}), tmp_path / "times.orc")
    imported(lake, tmp_path / "times.orc", times.type, LARGE)
    table = f"{lake.namespace}.times"
    pipeline = open_pipeline([table, "--catalog", lake.uri, "--key", "v", "--where", "v IS NOT NULL"], table)
    assert stop_within_a_step(kafka, pipeline, signal.SIGTERM, *LEAST_MEMORY) == 0
    assert 0 < forgery.stored(pipeline)["unfinished"]["sent"] < LARGE
    return pipeline


def as_the_release_left_it(pipeline: Pipeline) -> dict[str, Any]:
    checkpoint = forgery.stored(pipeline)
    del checkpoint["corrected"], checkpoint["bookmark"]
    return checkpoint


def test_only_the_releases_count_is_refused(kafka: Kafka, pipeline: Pipeline) -> None:
    own = forgery.stored(pipeline)
    old = as_the_release_left_it(pipeline)
    forgery.store(kafka.bootstrap, pipeline, old)
    assert "laketail reload" in program.only_error(pipeline.once(status=3))
    assert (forgery.stored(pipeline), len(pipeline.envelopes())) == (old, old["unfinished"]["sent"])

    forgery.store(kafka.bootstrap, pipeline, own)
    pipeline.once()
    assert len({event["after"]["v"] for event in pipeline.envelopes()}) == len(pipeline.envelopes()) == LARGE
    assert "corrected" not in forgery.stored(pipeline)


def test_a_reload_that_the_release_began_is_begun_again(kafka: Kafka, pipeline: Pipeline) -> None:
    old = as_the_release_left_it(pipeline)
    old["unfinished"] |= {"reason": "repair", "deletes": 0}
    forgery.store(kafka.bootstrap, pipeline, old)
    pipeline.once(status=3)

    program.run("reload", *pipeline.arguments)
    pipeline.once()
    assert sum(event["source"]["step"] == 2 for event in pipeline.envelopes()) >= LARGE


def test_a_reload_whose_plan_has_changed_is_begun_again(kafka: Kafka, pipeline: Pipeline) -> None:
    stuck = forgery.stored(pipeline)
    stuck["unfinished"] |= {"reason": "repair", "deletes": 0, "digest": "0" * 16}
    forgery.store(kafka.bootstrap, pipeline, stuck)
    assert "cannot be resumed" in program.only_error(pipeline.once(status=3))

    program.run("reload", *pipeline.arguments)
    assert sum(event["source"]["step"] == 2 for event in pipeline.envelopes()) >= LARGE
