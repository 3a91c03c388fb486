"""A small table's upserts must not wait while another table's shuffled overwrite is sorted."""

import time
from dataclasses import dataclass
from pathlib import Path

from bench import follower, usage
from bench.arena import Arena, Listener
from bench.contestants import Parts
from bench.expected import Rows
from bench.follower import Follower
from bench.shapes import delta_writer
from bench.shapes.replay import Replay, replay
from bench.shapes.shape import MEMORY, Shape, run_laketail
from bench.shapes.upsert_history import UpsertHistory, step_events
from delta.handmade import Handmade, remove

BUSY_LAG = "lag_s_beside_the_sort"

_SMALL = UpsertHistory(loaded_rows=30_000, pile=0, steps=3, rows_per_upsert=10)
_FILES = 8
_UPDATE_EVERY = 4_096
# A prime, so that multiplying by it shuffles the ids without repeating one.
_STRIDE = 1_000_003
_HEAD_START_SECONDS = 0.5


@dataclass(frozen=True)
class Neighbour(Shape):
    rows_per_file: int

    def write(self, folder: Path) -> None:
        _SMALL.write(folder / "small")
        log = Handmade(folder / "large")
        old, new = [], []
        for file in range(_FILES):
            numbers = f"range({file * self.rows_per_file}, {(file + 1) * self.rows_per_file})"
            in_order = _rows(f"SELECT range AS id FROM {numbers}", "0")
            shuffled = f"SELECT range * {_STRIDE} % {self._row_count} AS id FROM {numbers}"
            old.append(delta_writer.add(log, f"old-{file}.parquet", in_order))
            new.append(
                delta_writer.add(log, f"new-{file}.parquet", _rows(shuffled, f"id % {_UPDATE_EVERY} = 0"))
            )
        log.commit(delta_writer.metadata(in_order), *old)
        log.commit(*(remove(f"old-{file}.parquet") for file in range(_FILES)), *new)

    def measure(self, arena: Arena, folder: Path) -> Parts:
        updated_ids = range(0, self._row_count, _UPDATE_EVERY)
        updated = _rows(f"FROM range(0, {self._row_count}, {_UPDATE_EVERY}) ids(id)", "0")
        updates = Rows(updated, {"id": "BIGINT", "v": "BIGINT", "text": "VARCHAR"}).updated({"v": "1"})
        with (
            replay(folder / "small") as small,
            replay(folder / "large") as large,
            arena.single_partition_topic() as small_topic,
            arena.single_partition_topic() as large_topic,
            arena.listener([small_topic], 1, step_events(folder / "small")) as upserts,
            arena.listener([large_topic], 1, updates) as overwrite,
        ):
            config = _write_config(arena, {large_topic: large.folder, small_topic: small.folder})
            # This fixes where both tables start, so that no commit can slip in before the follower is up.
            run_laketail(arena, "", "run", "--config", config, "--once")
            with (
                follower.running(arena, ["run", "--config", config, *MEMORY]) as running,
                usage.of_running(running.process.pid) as used,
            ):
                _lag(small, upserts, running)
                alone = _lag(small, upserts, running)
                large.commit()
                began = time.monotonic()
                time.sleep(_HEAD_START_SECONDS)
                busy = _lag(small, upserts, running)
                overwrite.wait_for_events(len(updated_ids), running.is_alive)
                sorting = time.monotonic() - began
        yield "", used | {"wall_s": sorting, "lag_s_alone": alone, BUSY_LAG: busy}

    @property
    def _row_count(self) -> int:
        return _FILES * self.rows_per_file


def _rows(ids: str, value: str) -> str:
    return f"SELECT id, ({value})::BIGINT AS v, repeat('x', 60) AS text FROM ({ids})"


def _write_config(arena: Arena, folders_by_topic: dict[str, Path]) -> Path:
    lines = [f'name = "{arena.unused_topic_name()}"', f'brokers = "{arena.brokers}"']
    lines += ['poll = "100ms"', 'start = "latest"', 'key = ["id"]']
    for topic, folder in folders_by_topic.items():
        lines += ["[[tables]]", f'table = "{folder}"', f'topic = "{topic}"']
    config = arena.scratch / "neighbour.toml"
    config.write_text("\n".join(lines))
    return config


def _lag(table: Replay, listener: Listener, running: Follower) -> float:
    table.commit()
    committed = time.monotonic()
    listener.wait_for_events(_SMALL.rows_per_upsert, running.is_alive)
    return time.monotonic() - committed
