"""Changes the count of each table's shards, in the config file that the workers read again."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from e2e.config_file import write_config
from e2e.lake import RecordedTable
from soak.judge import Judge
from soak.replica import Replica

MOST_SHARDS = 4
_TAKEN = "its settings are in force"


class Recounts:
    def __init__(
        self, seed: int, config: Path, top: Mapping[str, object], tables: Sequence[RecordedTable]
    ) -> None:
        self.changes = 0
        self._random = random.Random(seed)
        self._config, self._top, self._tables = config, top, tables
        self._counts: dict[str, int] = {}
        # By worker, its life and how many configs it had taken when the file last changed.
        self._before: dict[str, tuple[int, int]] = {}
        self._write()

    def change(self, replicas: Sequence[Replica]) -> None:
        earlier = self._counts
        self._before = {replica.name: _progress(replica) for replica in replicas}
        self._write()
        self.changes += sum(earlier[table] != count for table, count in self._counts.items())

    def have_caught_up(self, judge: Judge) -> bool:
        return all(
            judge.commits_of_shards(table.name) == [table.head.commit] * self._counts[table.name]
            for table in self._tables
        )

    def is_known_to(self, replicas: Sequence[Replica]) -> bool:
        """A worker with the old counts would change them back."""
        return all(_progress(replica) > self._before[replica.name] for replica in replicas)

    def _write(self) -> None:
        self._counts = {table.name: self._random.randint(1, MOST_SHARDS) for table in self._tables}
        entries = [{"table": table, "shards": count} for table, count in self._counts.items()]
        write_config(self._config.with_suffix(".new"), self._top, entries).replace(self._config)


def _progress(replica: Replica) -> tuple[int, int]:
    return replica.lives, replica.worker.log.count(_TAKEN)
