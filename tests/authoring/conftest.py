import pytest

from orchestrator.testing import Harness


@pytest.fixture(params=["warm", "cold"])
def h(request):
    """Runs the flows of the test's own module, with suspended parents in memory and without."""
    with Harness(request.module, replay_cache=0 if request.param == "cold" else 256) as harness:
        yield harness
