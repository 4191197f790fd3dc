import itertools

import pytest

from orchestrator.testing import Harness
from tests.records.rig import FLOWS, RETENTION
from tests.support.postgres import Postgres

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/archive.db"
    return request.getfixturevalue("postgres").create(f"archive{next(_numbers)}")


@pytest.fixture
def h(url):
    with Harness(FLOWS, archive_url=url, retention_seconds=RETENTION) as harness:
        yield harness


@pytest.fixture
def plain():
    """With no archive."""
    with Harness(FLOWS, retention_seconds=RETENTION) as harness:
        yield harness
