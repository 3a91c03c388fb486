"""laketail on tables in MinIO, with and without latency."""

from bench import delay, laketail
from bench.arena import Arena
from bench.tables import Table
from bench.usage import Figures
from bench.workloads import Workload
from lakes.warehouse import flags
from stack.minio import BUCKET, Minio

DELAY_MS = 30
DELAYED = f"+{DELAY_MS} ms"


def copy(minio: Minio, table: Table) -> None:
    client = minio.client()
    for file in table.folder.rglob("[!.]*"):
        if file.is_file():
            client.upload_file(str(file), BUCKET, f"bench/{file.relative_to(table.folder.parent)}")


def run_once(arena: Arena, minio: Minio, workload: Workload, delay_ms: int) -> Figures:
    """On the copy of the workload's table. The relay is in the path with no delay too."""
    with delay.relay(minio.port, delay_ms / 1000) as relay:
        storage = flags(minio.properties | {"s3.endpoint": relay.url})
        figures = laketail.run_once(arena, workload, f"s3://{BUCKET}/bench/{workload.table.name}", storage)
    return figures | {"requests": len(relay.request_lines) / arena.repeats}
