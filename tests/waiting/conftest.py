import pytest

from orchestrator.testing import Harness


@pytest.fixture
def h(request):
    """A harness that has only the flows of the test's own module."""
    with Harness(request.module) as harness:
        yield harness
