import pytest

from orchestrator.testing import Harness
from tests.faults.drill import Drill


@pytest.fixture
def h(request):
    """A harness that has only the flows of the test's own module."""
    with Harness(request.module) as harness:
        yield harness


@pytest.fixture(scope="module")
def _one_slot():
    with Drill() as c:
        c.worker(slots=1)
        yield c


@pytest.fixture
def one_slot(_one_slot):
    """A cluster that the module's tests share, so its worker and Redis must outlive each of them."""
    _one_slot.forget_hits()
    yield _one_slot
    assert _one_slot.workers[0].poll() is None, _one_slot.log(_one_slot.workers[0])[-2000:]
