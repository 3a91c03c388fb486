"""Feeds and mirrors, as the suites of consumers and of mirrors have them."""

from consumers.conftest import feed, format, registry
from mirror.conftest import clickhouse_server, database, kind, mirror_of, postgres_server

__all__ = [
    "clickhouse_server",
    "database",
    "feed",
    "format",
    "kind",
    "mirror_of",
    "postgres_server",
    "registry",
]
