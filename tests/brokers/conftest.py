"""An issuer of tokens, and a table that has rows."""

from collections.abc import Iterator

import pytest

from e2e.lake import Lake, RecordedTable, orders
from stack import issuer as stand_in
from stack.issuer import Issuer


@pytest.fixture(scope="package")
def issuer() -> Iterator[Issuer]:
    with stand_in.start() as started:
        yield started


@pytest.fixture
def table(lake: Lake) -> RecordedTable:
    table = lake.create()
    table.append(orders(range(10)))
    return table
