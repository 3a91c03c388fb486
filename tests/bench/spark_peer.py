"""What a Spark user would run instead: in a warm session, and without transactions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from pyspark.sql import DataFrame, SparkSession

from bench import latency, tables, usage
from bench.arena import PARTITIONS, Arena
from bench.tables import Table
from bench.usage import Figures
from bench.workloads import Workload
from stack import spark

_SETTINGS = {
    "spark.driver.memory": "4g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    f"spark.sql.catalog.{spark.CATALOG}.cache-enabled": "false",
}
_PRODUCER = {"kafka.compression.type": "lz4", "kafka.batch.size": "1000000", "kafka.linger.ms": "20"}
_OP = "CASE WHEN before IS NULL THEN 'c' WHEN after IS NULL THEN 'd' ELSE 'u' END AS op"


@contextmanager
def warm_session() -> Iterator[SparkSession]:
    with spark.session(tables.warehouse(), _SETTINGS) as session:
        session.conf.set("spark.sql.shuffle.partitions", 2 * session.sparkContext.defaultParallelism)
        yield session


def run(arena: Arena, session: SparkSession, workload: Workload, method: str) -> Figures:
    events = workload.events

    def send(topic: str) -> Figures:
        with usage.of_running(spark.jvm().pid) as used:
            changes = session.sql(_METHODS[method](session, workload.table))
            messages = _as_messages(changes, workload.table, events.keyed)
            messages.write.format("kafka").options(**_PRODUCER, **_destination(arena, topic)).save()
        return used

    # The first run warms the JVM up for this query.
    return arena.trial(send, events, warm_ups=1)


def commit_to_event(arena: Arena, session: SparkSession) -> Figures:
    """Structured Streaming follows a folder into which the metadata files are linked one by one."""
    folder = Path(mkdtemp(dir=arena.scratch))
    (folder / "metadata").mkdir()

    def publish(metadata: Path) -> None:
        (folder / "metadata" / metadata.name).symlink_to(metadata)

    publish(tables.APPENDS.metadata(1))
    (folder / "metadata/version-hint.text").write_text("1")
    rows = session.readStream.format("iceberg").load(str(folder))
    changes = rows.selectExpr(
        "'r' AS op", "CAST(NULL AS string) AS before", f"{_row(tables.APPENDS)} AS after", "id"
    )
    topic = arena.new_topic()
    options = {
        "kafka.linger.ms": "0",
        "checkpointLocation": str(folder / "progress"),
        **_destination(arena, topic),
    }
    with arena.listener([topic], PARTITIONS, latency.events("r")) as listener:
        stream = (
            _as_messages(changes, tables.APPENDS, True).writeStream.format("kafka").options(**options).start()
        )
        try:
            figures = latency.measure(publish, listener, lambda: stream.isActive)
            stream.processAllAvailable()
            return figures
        finally:
            stream.stop()


def _destination(arena: Arena, topic: str) -> dict[str, str]:
    return {"kafka.bootstrap.servers": arena.brokers, "topic": topic}


def _as_messages(changes: DataFrame, table: Table, keyed: bool) -> DataFrame:
    """From the columns op, before, after and id to an envelope of the size of laketail's."""
    now = "unix_millis(current_timestamp())"
    source = (
        f"named_struct('connector', 'laketail', 'name', 'laketail', 'db', 'bench', 'table', '{table.name}', "
        f"'ts_ms', {now}, 'commit', '{table.snapshot(1)}', 'reason', 'commit', 'step', 1, 'ordinal', id)"
    )
    formats = "map('ignoreNullFields', 'false', 'timestampFormat', \"yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX\")"
    value = f"to_json(struct(before, after, op, {now} AS ts_ms, {source} AS source), {formats}) AS value"
    return changes.selectExpr(value, *(["to_json(struct(id)) AS key"] if keyed else []))


def _row(table: Table) -> str:
    return f"struct({', '.join(table.columns)})"


def _state(table: Table, version: int) -> str:
    return f"{table.in_spark} VERSION AS OF {table.snapshot(version)}"


def _scan(_: SparkSession, table: Table) -> str:
    images = f"CAST(NULL AS string) AS before, {_row(table)} AS after"
    return f"SELECT 'r' AS op, {images}, id FROM {_state(table, 1)}"


def _changelog_view(session: SparkSession, table: Table) -> str:
    bounds = f"map('start-snapshot-id', '{table.snapshot(1)}', 'end-snapshot-id', '{table.snapshot(2)}')"
    session.sql(
        f"CALL {spark.CATALOG}.system.create_changelog_view(table => '{table.in_spark}', "
        f"options => {bounds}, changelog_view => 'changelog', "
        "identifier_columns => array('id'), compute_updates => true)"
    )
    before = f"first({_row(table)}) FILTER (WHERE _change_type IN ('UPDATE_BEFORE', 'DELETE'))"
    after = f"first({_row(table)}) FILTER (WHERE _change_type IN ('UPDATE_AFTER', 'INSERT'))"
    return (
        f"SELECT *, {_OP} FROM (SELECT {before} AS before, {after} AS after, id FROM changelog GROUP BY id)"
    )


def _join(hint: str, _: SparkSession, table: Table) -> str:
    return f"""
        SELECT /*+ {hint}(old) */ before, after, id, {_OP}
        FROM (SELECT id, {_row(table)} AS before FROM {_state(table, 1)}) old
        FULL JOIN (SELECT id, {_row(table)} AS after FROM {_state(table, 2)}) new USING (id)
        WHERE before IS DISTINCT FROM after"""


def _signed_count(_: SparkSession, table: Table) -> str:
    """One shuffle, where EXCEPT ALL in both directions would take two."""
    return f"""
        SELECT IF(net < 0, 'd', 'c') AS op, id,
               IF(net < 0, {_row(table)}, NULL) AS before, IF(net > 0, {_row(table)}, NULL) AS after
        FROM (SELECT {", ".join(table.columns)}, sum(sign) AS net
              FROM (SELECT *, -1 AS sign FROM {_state(table, 1)}
                    UNION ALL SELECT *, 1 FROM {_state(table, 2)})
              GROUP BY {", ".join(table.columns)})
        LATERAL VIEW explode(array_repeat(0, int(abs(net)))) copies"""


_METHODS: dict[str, Callable[[SparkSession, Table], str]] = {
    "scan": _scan,
    "changelog view": _changelog_view,
    "sort join": partial(_join, "MERGE"),
    "hash join": partial(_join, "SHUFFLE_HASH"),
    "signed count": _signed_count,
}
