"""Tables in a real Unity Catalog, whose rows delta-rs writes."""

import json
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from delta.table import RecordedDelta
from lakes.warehouse import unique
from stack.minio import BUCKET, Minio
from stack.unity import Unity

_FIELD = {"name": "id", "type": "long", "nullable": True, "metadata": {}}
_COLUMN = {"name": "id", "type_name": "LONG", "type_text": "bigint", "position": 0}


class UnityCatalog:
    """A new catalog on the server. Its random name keeps topic names apart between tests."""

    def __init__(self, server: Unity, *schemas: str) -> None:
        self.server = server
        self.name = unique("main")
        server.call("POST", "catalogs", {"name": self.name})
        for schema in schemas:
            server.call("POST", "schemas", {"name": schema, "catalog_name": self.name})

    def register(self, name: str, location: str, data_format: str = "DELTA") -> str:
        """An external table called `SCHEMA.TABLE`. Returns its full name."""
        schema, table = name.split(".")
        names = {"catalog_name": self.name, "schema_name": schema, "name": table}
        kind = {"table_type": "EXTERNAL", "data_source_format": data_format, "storage_location": location}
        columns = [_COLUMN | {"type_json": json.dumps(_FIELD)}]
        self.server.call("POST", "tables", {**names, **kind, "columns": columns})
        return f"{self.name}.{name}"


class ManagedTable:
    """A catalog-managed table in MinIO, written as the catalog's spec for such tables says.

    delta-rs cannot write one. So it writes `draft`, whose commits are then copied here.
    """

    def __init__(self, catalog: UnityCatalog, schema: str, minio: Minio, folder: Path) -> None:
        self.name = f"{catalog.name}.{schema}.orders"
        self.draft = RecordedDelta(str(folder))
        self._server = catalog.server
        self._s3 = minio.client()
        self._schema_path = f"delta/v1/catalogs/{catalog.name}/schemas/{schema}"
        self._staging = self._server.call("POST", f"{self._schema_path}/staging-tables", {"name": "orders"})
        self.location = str(self._staging["location"])
        self._staged: dict[int, tuple[str, bytes]] = {}
        self._time = int(time.time() * 1000)

    def create(self) -> None:
        """From the draft's first commit."""
        protocol, properties = self._staging["required-protocol"], self._staging["required-properties"]
        actions = self._copy(0)
        for action in actions:
            if "protocol" in action:
                action["protocol"] = {_camel_case(key): value for key, value in protocol.items()}
            if "metaData" in action:
                action["metaData"]["configuration"] = properties
                columns = json.loads(action["metaData"]["schemaString"])
        self._put(f"_delta_log/{0:020}.json", _text(actions))
        table = {"name": "orders", "table-type": "MANAGED", "location": self.location, "columns": columns}
        declared = {"protocol": protocol, "properties": properties, "last-commit-timestamp-ms": self._time}
        self._server.call("POST", f"{self._schema_path}/tables", table | declared)

    def stage(self, version: int, actions: list[Any] | None = None) -> tuple[str, bytes]:
        """Writes a commit that the catalog does not know yet: the draft's, or these actions."""
        name, text = f"{version:020}.{uuid.uuid4()}.json", _text(actions or self._copy(version))
        self._put(f"_delta_log/_staged_commits/{name}", text)
        return name, text

    def commit(self) -> None:
        """Has the catalog take the draft's last commit, which is not published."""
        version = int(self.draft.head.commit)
        name, text = self._staged[version] = self.stage(version)
        file = {"file-name": name, "file-size": len(text), "file-modification-timestamp": self._time}
        self._update(
            {"action": "add-commit", "commit": {"version": version, "timestamp": self._time, **file}}
        )

    def publish(self) -> None:
        """Moves the staged commits into the log, and has the catalog forget them."""
        for version, (_, text) in self._staged.items():
            self._put(f"_delta_log/{version:020}.json", text)
        self._update(
            {"action": "set-latest-backfilled-version", "latest-published-version": max(self._staged)}
        )
        for name, _ in self._staged.values():
            self._s3.delete_object(Bucket=BUCKET, Key=self._key(f"_delta_log/_staged_commits/{name}"))
        self._staged.clear()

    def write_past_the_catalog(self, version: int, actions: list[Any]) -> None:
        self._put(f"_delta_log/{version:020}.json", _text(actions))

    def _copy(self, version: int) -> list[Any]:
        """Uploads the files that the draft's commit adds, and returns its actions."""
        self._time += 1
        actions = [json.loads(line) for line in self.draft.entry(version).read_text().splitlines()]
        for action in actions:
            if "add" in action:
                self._put(action["add"]["path"], (self.draft.folder / action["add"]["path"]).read_bytes())
            if "commitInfo" in action:
                action["commitInfo"] |= {"inCommitTimestamp": self._time, "txnId": str(uuid.uuid4())}
        return sorted(actions, key=lambda action: "commitInfo" not in action)

    def _update(self, update: Mapping[str, object]) -> None:
        same_table = {"type": "assert-table-uuid", "uuid": self._staging["table-id"]}
        body = {"requirements": [same_table], "updates": [update]}
        self._server.call("POST", f"{self._schema_path}/tables/orders", body)

    def _key(self, path: str) -> str:
        return f"{self.location.removeprefix(f's3://{BUCKET}/')}/{path}"

    def _put(self, path: str, data: bytes) -> None:
        self._s3.put_object(Bucket=BUCKET, Key=self._key(path), Body=data)


def _text(actions: list[Any]) -> bytes:
    return "".join(f"{json.dumps(action)}\n" for action in actions).encode()


def _camel_case(name: str) -> str:
    first, *others = name.split("-")
    return first + "".join(word.title() for word in others)
