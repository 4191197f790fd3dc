import pytest

from orchestrator.testing import Harness


@pytest.fixture
def h(request):
    request.module.began.clear()
    with Harness(request.module) as harness:
        yield harness
