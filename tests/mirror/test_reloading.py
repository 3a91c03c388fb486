"""A mirror whose config changes while it runs."""

import signal
from pathlib import Path

import pytest

from e2e.lake import Lake, orders, with_rows
from fleet.mounted import REFUSED, TAKEN, Mounted, then_logs
from mirror.databases import InPostgres
from mirror.mirror import MirrorOf


def new_login(database: InPostgres, role: str, password: str, mounted: Mounted) -> str:
    """The URI of a new role, whose password is read from a mounted file."""
    database.execute(f"CREATE ROLE {role} LOGIN SUPERUSER PASSWORD '{password}'")
    mounted.update({"password": password})
    return database.server.uri("postgres", role, mounted.reference("password"))


@pytest.mark.parametrize("kind", ["postgresql"])
def test_a_new_table_and_a_rotated_password(
    database: InPostgres, lake: Lake, mirror_of: MirrorOf, tmp_path: Path
) -> None:
    first, second = map(mirror_of, with_rows(lake, "a", "b"))
    role, mounted = lake.namespace, Mounted(tmp_path / "config")
    into = new_login(database, role, "old-7be1", mounted)
    top = {"name": lake.namespace, "catalog": lake.uri, "into": into, "slots": 2, "poll": "50ms"}
    mounted.configure(top, [{"table": first.table.name}])
    worker = first.start(["run", "--config", mounted.config])
    first.wait_until_equal(worker)

    mounted.configure(top, [{"table": first.table.name, "read_rewrites": True}, {"table": second.table.name}])
    second.wait_until_equal(worker)

    assert "password" in then_logs(worker, lambda: mounted.update({"password": "new-03af"}), REFUSED)
    first.table.append(orders([10]))
    first.wait_until_equal(worker)
    database.execute(f"ALTER ROLE {role} PASSWORD 'new-03af'")
    then_logs(worker, lambda: worker.send(signal.SIGHUP), TAKEN)
    database.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'")
    for mirror in first, second:
        mirror.table.upsert(orders([1, 11], "shipped"))
        mirror.wait_until_equal(worker)
    assert worker.stop(signal.SIGTERM) == 0
    assert "new-03af" not in worker.log


@pytest.mark.parametrize("kind", ["postgresql"])
@pytest.mark.parametrize("is_given_back", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_revoked_password(
    database: InPostgres, lake: Lake, mirror_of: MirrorOf, tmp_path: Path, is_given_back: bool
) -> None:
    """Later the file gets the new one, or the server accepts the old one again."""
    [mirror] = map(mirror_of, with_rows(lake, "a"))
    role, mounted = lake.namespace, Mounted(tmp_path / "config")
    into = new_login(database, role, "old-7be1", mounted)
    top = {"name": lake.namespace, "catalog": lake.uri, "into": into, "slots": 1, "poll": "50ms"}
    mounted.configure(top, [{"table": mirror.table.name}])
    worker = mirror.start(["run", "--config", mounted.config])
    mirror.wait_until_equal(worker)

    database.execute(f"ALTER ROLE {role} PASSWORD 'new-03af'")
    database.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'")
    mirror.table.append(orders([10]))
    worker.wait_for_log("The worker stays up")
    if is_given_back:
        database.execute(f"ALTER ROLE {role} PASSWORD 'old-7be1'")
    else:
        mounted.update({"password": "new-03af"})
    mirror.wait_until_equal(worker)
    assert worker.stop(signal.SIGTERM) == 0
