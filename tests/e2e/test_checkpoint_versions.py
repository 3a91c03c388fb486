"""Checkpoints that earlier releases wrote for the demo table, which every later release must resume.

The files in `checkpoints/` are never edited: a new version adds a folder. Those taken mid-step also pin the
plan's digest and the order of its events.
"""

import json
import uuid
from pathlib import Path
from typing import Any

import pytest

from e2e import forgery, program
from e2e.fixtures import OpenPipeline
from e2e.pipeline import Pipeline
from masks.hashes import hashed
from stack.admin import Admin
from stack.binary import REPOSITORY
from stack.kafka import Kafka

TABLE = REPOSITORY / "connector/laketail/demo/shop/orders"
STORED = Path(__file__).parent / "checkpoints"
HEAD = "5812034953177985576"


@pytest.fixture
def pipeline(admin: Admin, open_pipeline: OpenPipeline) -> Pipeline:
    topic = f"orders-{uuid.uuid4().hex}"
    pipeline = open_pipeline([TABLE, "--topic", topic], topic)
    admin.create(topic, pipeline.checkpoints.topic, settings={"cleanup.policy": "compact"})
    return pipeline


def stored_for(pipeline: Pipeline, name: str) -> dict[str, Any]:
    checkpoint = json.loads((STORED / f"{name}.json").read_text())
    checkpoint["settings"]["topic"] = pipeline.output.topic
    return checkpoint


@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("v1/load-not-begun", [(1, 0, "r", 1), (1, 1, "r", 3), (1, 2, "r", 4)]),
        ("v1/mid-load", [(1, 2, "r", 4)]),
        ("v1/mid-sorted-step", [(4, 0, "d", 2), (6, 0, "c", 4)]),
        ("v1/finished", []),
    ],
)
def test_a_stored_checkpoint_resumes(kafka: Kafka, pipeline: Pipeline, name: str, rest: list[Any]) -> None:
    forgery.store(kafka.bootstrap, pipeline, stored_for(pipeline, name))
    pipeline.once()
    assert [
        (
            event["source"]["step"],
            event["source"]["ordinal"],
            event["op"],
            (event["after"] or event["before"])["id"],
        )
        for event in pipeline.envelopes()
    ] == rest
    assert pipeline.checkpoint()[1:] == (HEAD, None)


def test_one_with_masks_resumes_only_with_them(kafka: Kafka, pipeline: Pipeline) -> None:
    forgery.store(kafka.bootstrap, pipeline, stored_for(pipeline, "v2/load-not-begun"))
    assert "laketail reload" in program.only_error(pipeline.once(status=3))
    pipeline.once(
        "--mask", "customer=hash,total=null", "--exclude-columns", "status", "--mask-secret", "sample"
    )
    assert [event.after for event in pipeline.events()] == [
        {"id": n, "customer": hashed(name, "sample"), "total": None}
        for n, name in [(1, "Ada"), (3, "Linus"), (4, "Edsger")]
    ]


def test_a_step_that_no_longer_plans_the_same_is_not_resumed(kafka: Kafka, pipeline: Pipeline) -> None:
    checkpoint = stored_for(pipeline, "v1/mid-load")
    checkpoint["unfinished"]["digest"] = "0" * 16
    forgery.store(kafka.bootstrap, pipeline, checkpoint)
    assert "cannot be resumed" in program.only_error(pipeline.once(status=3))
    assert (forgery.stored(pipeline), pipeline.events()) == (checkpoint, [])


@pytest.mark.parametrize(
    ("checkpoint", "said"),
    [({"version": 99, "elsewhere": True}, "version 99"), ({"version": 1, "slots": 1}, "cannot be read")],
    ids=["a later version", "damaged"],
)
def test_one_that_is_not_understood_is_left_untouched(
    kafka: Kafka, pipeline: Pipeline, checkpoint: dict[str, Any], said: str
) -> None:
    forgery.store(kafka.bootstrap, pipeline, checkpoint)
    for command in ["run", "--once"], ["checkpoint", "show"], ["checkpoint", "reset"]:
        assert said in program.only_error(program.run(*command, *pipeline.arguments, status=3))
    assert (forgery.stored(pipeline), pipeline.events()) == (checkpoint, [])
