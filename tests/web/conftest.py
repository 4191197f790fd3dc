import pytest

from orchestrator.testing import Harness
from tests.web.rig import FLOWS, Site


@pytest.fixture
def site():
    with Harness(FLOWS) as harness:
        site = Site(harness)
        yield site
        site.store.close()
