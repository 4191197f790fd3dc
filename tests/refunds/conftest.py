import pytest

from tests.refunds.shops import deployment, start_workers


@pytest.fixture(scope="module")
def cluster():
    with deployment() as cluster:
        cluster.env["PAYMENTS_MAX_ATTEMPTS"] = "4"
        start_workers(cluster, 2)
        yield cluster
