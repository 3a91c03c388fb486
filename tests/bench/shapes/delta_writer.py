"""Delta tables whose Parquet files pyarrow writes, so that a shape can choose their pages."""

import json
import time
import uuid
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import Schema

from delta.handmade import Action, Handmade


def generate(query: str) -> pa.Table:
    """The rows of a DuckDB query, in its order."""
    return duckdb.connect().sql(query).to_arrow_table().combine_chunks()


def metadata(query: str) -> Action:
    """For a table with the columns of a DuckDB query."""
    schema = Schema.from_arrow(generate(f"FROM ({query}) LIMIT 0").schema)
    fields = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": schema.to_json(),
        "partitionColumns": [],
        "configuration": {},
    }
    return {"metaData": fields}


def add(log: Handmade, name: str, query: str, **parquet_options: Any) -> Action:
    rows = generate(query)
    path: Path = log.folder / name
    pq.write_table(rows, path, compression="zstd", **parquet_options)
    fields = {
        "path": name,
        "size": path.stat().st_size,
        "partitionValues": {},
        "modificationTime": int(1000 * time.time()),
        "dataChange": True,
        "stats": json.dumps({"numRecords": len(rows)}),
    }
    return {"add": fields}
