import uuid

import pytest
from pydantic import SecretStr
from sqlalchemy import NullPool, create_engine

from flows.refunds.nodes import PAYMENT_RETRY
from flows.refunds.settings import settings
from orchestrator.testing import Harness
from tests.refunds.shops import Shop, deployment, start_workers
from tests.support.payments import PaymentServer
from tests.support.postgres import postgres_server


@pytest.fixture(scope="module")
def cluster():
    with deployment() as cluster:
        cluster.env["PAYMENTS_MAX_ATTEMPTS"] = "4"
        start_workers(cluster, 2)
        yield cluster


@pytest.fixture(scope="session")
def postgres():
    with postgres_server("shop", "secret", "shop") as port:
        yield f"postgresql+psycopg://shop:secret@127.0.0.1:{port}/{{}}"


@pytest.fixture(params=["sqlite", "postgresql"])
def empty(request, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/shop.db"
    if request.param == "postgresql":
        server, name = request.getfixturevalue("postgres"), f"shop_{uuid.uuid4().hex}"
        with create_engine(server.format("postgres"), poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as c:
            c.exec_driver_sql(f"create database {name}")
        url = server.format(name)
    monkeypatch.setattr(settings, "shop_database_url", url.replace("+psycopg", ""))
    return Shop(url)


@pytest.fixture
def store(empty):
    return empty.create_tables()


@pytest.fixture
def service(monkeypatch):
    with PaymentServer() as server:
        monkeypatch.setattr(settings, "payments_url", server.url)
        monkeypatch.setattr(settings, "stripe_api_key", None)
        yield server


@pytest.fixture
def stripe(service, monkeypatch):
    """The same stand-in, reached through Stripe's library."""
    monkeypatch.setattr(settings, "stripe_api_base", service.stripe_base)
    monkeypatch.setattr(settings, "stripe_api_key", SecretStr("sk_test_local"))
    return service


@pytest.fixture
def late_retries(monkeypatch):
    """For a test that acts between two attempts. The harness's clock also runs by itself."""
    for name, value in {"initial_delay": 60, "jitter": 0}.items():
        monkeypatch.setitem(vars(PAYMENT_RETRY), name, value)


@pytest.fixture
def h(service):
    with Harness("flows") as harness:
        yield harness
