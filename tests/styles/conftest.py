import pytest

from orchestrator.testing import Harness


@pytest.fixture(params=[256, 0], ids=["warm", "replayed"])
def h(request):
    """A harness on the test's own module, once with suspended parents kept and once with a replay at every step."""
    with Harness(request.module, replay_cache=request.param) as harness:
        yield harness


@pytest.fixture
def effects(request):
    """The module's `EFFECTS`: what its steps did to the world."""
    request.module.EFFECTS.clear()
    return request.module.EFFECTS
