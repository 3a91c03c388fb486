"""Snapshot expiry as the engines do it. PyIceberg's own leaves every file in place."""

import json
from datetime import datetime, timedelta, timezone

from pyiceberg.table import Table

from e2e.lake import local_path


def expire_all(table: Table) -> set[str]:
    """Keeps only the snapshots that a branch or tag names. Returns the files that it deleted."""
    before = _reachable(table.refresh())
    table.maintenance.expire_snapshots().older_than(datetime.now(timezone.utc) + timedelta(days=1)).commit()
    unreachable = before - _reachable(table.refresh())
    for path in unreachable:
        table.io.delete(path)
    return unreachable


def expire(table: Table, commit: int | str) -> None:
    """Forgets one snapshot as Java does. PyIceberg's own expiry also erases the parent id of its child."""
    file = local_path(table.metadata_location)
    metadata = json.loads(file.read_text())
    for listing in ("snapshots", "snapshot-log"):
        metadata[listing] = [entry for entry in metadata[listing] if entry["snapshot-id"] != int(commit)]
    file.write_text(json.dumps(metadata))


def _reachable(table: Table) -> set[str]:
    paths = set()
    for snapshot in table.snapshots():
        paths.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            paths.add(manifest.manifest_path)
            paths.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io))
    return paths
