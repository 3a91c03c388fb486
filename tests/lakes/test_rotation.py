"""Secret files of the catalog and the storage, rotated while the worker runs."""

import signal
from pathlib import Path

from e2e.fixtures import OpenPipeline
from e2e.lake import Lake, orders, with_rows
from fleet.mounted import REFUSED, TAKEN, Mounted, then_logs
from lakes.following import assert_ends_exact, catch_up, change
from lakes.warehouse import Warehouse, unique
from operating.monitor import Monitor
from stack.http_proxy import HttpProxy
from stack.minio import Minio
from stack.postgres import Postgres


def new_reader(postgres: Postgres, warehouse: Warehouse, password: str) -> tuple[str, str]:
    """A role that may only read the catalog, and the catalog's database."""
    role, database = unique("reader"), warehouse.uri.rpartition("/")[2]
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    postgres.execute(f"GRANT SELECT ON iceberg_tables TO {role}", database)
    return role, database


def test_a_new_password_and_new_keys(
    lake: Lake,
    minio: Minio,
    postgres: Postgres,
    postgresql: Warehouse,
    storage_proxy: HttpProxy,
    open_pipeline: OpenPipeline,
    tmp_path: Path,
) -> None:
    table = postgresql.create()
    table.append(orders(range(1, 11)))
    role, database = new_reader(postgres, postgresql, "old-7be1")
    old_keys, new_keys = minio.read_only_keys(), minio.read_only_keys()

    mounted = Mounted(tmp_path / "config")
    properties = minio.properties | {key: mounted.reference(key) for key in old_keys}
    properties["s3.endpoint"] = storage_proxy.url
    catalog = postgres.uri(database, role, mounted.reference("password"))
    top = {"name": postgresql.namespace, "catalog": catalog, "slots": 1}
    top |= {f"properties.{key}": value for key, value in properties.items()}
    mounted.update({"password": "old-7be1\n", **old_keys})
    # It keeps the worker going, so that the stopped table alone starts again.
    [other] = with_rows(lake, "other")
    mounted.configure(
        top, [{"table": f"{postgresql.namespace}.*"}, {"table": other.name, "catalog": lake.uri}]
    )
    worker = open_pipeline(["--config", mounted.config], "unused", postgresql.namespace).follow()
    topic = open_pipeline([table.name], table.name, postgresql.namespace)
    catch_up(worker, topic, table)

    postgres.execute(f"ALTER ROLE {role} PASSWORD 'new-03af'")
    postgres.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'")
    worker.wait_for_log("This table has stopped")
    then_logs(worker, lambda: mounted.update({"password": "new-03af\n", **new_keys}), TAKEN)
    change(table)
    assert_ends_exact(worker, topic, table)
    assert new_keys["s3.access-key-id"] in storage_proxy.requests[-1].headers["authorization"]
    for secret in "old-7be1", "new-03af", new_keys["s3.secret-access-key"]:
        assert secret not in worker.log


def test_a_lone_table_outlives_a_password_that_changes_early_or_late(
    minio: Minio, postgres: Postgres, postgresql: Warehouse, open_pipeline: OpenPipeline, tmp_path: Path
) -> None:
    table = postgresql.create()
    table.append(orders(range(1, 11)))
    role, database = new_reader(postgres, postgresql, "first-7be1")

    def revoke_for(password: str) -> None:
        postgres.execute(f"ALTER ROLE {role} PASSWORD '{password}'")
        postgres.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'")

    mounted = Mounted(tmp_path / "config")
    catalog = postgres.uri(database, role, mounted.reference("password"))
    top = {"name": postgresql.namespace, "catalog": catalog, "slots": 1}
    top |= {f"properties.{key}": value for key, value in minio.properties.items()}
    mounted.update({"password": "second-03af"})
    mounted.configure(top, [{"table": table.name}])
    fleet = open_pipeline(["--config", mounted.config], "unused", postgresql.namespace)
    assert fleet.follow().status() == 1, "a password that has never worked is not waited out"

    mounted.update({"password": "first-7be1"})
    monitor, topic = Monitor(fleet), open_pipeline([table.name], table.name, postgresql.namespace)
    worker = monitor.worker
    catch_up(worker, topic, table)

    # The file changes before the server knows the password.
    assert "password" in then_logs(worker, lambda: mounted.update({"password": "second-03af"}), REFUSED)
    change(table)
    catch_up(worker, topic, table)
    postgres.execute(f"ALTER ROLE {role} PASSWORD 'second-03af'")
    then_logs(worker, lambda: worker.send(signal.SIGHUP), TAKEN)
    monitor.until_ready()

    # The server changes before the file.
    then_logs(worker, lambda: revoke_for("third-5d9c"), "The worker stays up")
    monitor.until_unready("waiting to start again")
    table.append(orders([22]))
    mounted.update({"password": "third-5d9c"})
    catch_up(worker, topic, table)
    monitor.until_ready()

    then_logs(worker, lambda: revoke_for("fourth-66e0"), "The worker stays up")
    assert_ends_exact(worker, topic, table)
    for secret in "first-7be1", "second-03af", "third-5d9c":
        assert secret not in worker.log
