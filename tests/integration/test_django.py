"""A project from `django-admin startproject` on PostgreSQL, set up as the manual says."""

import re
import subprocess
import sys

import psycopg
import pytest

from tests.support.cluster import ROOT, Cluster, until
from tests.support.postgres import postgres_server

SETTINGS = """
INSTALLED_APPS += ["orders"]
DATABASES["default"] = dict(
    ENGINE="django.db.backends.postgresql", NAME="shop", USER="shop", PASSWORD="pw", HOST="127.0.0.1", PORT={port}
)
"""
MODELS = """
from django.db import models

class Order(models.Model):
    status = models.TextField(default="new")
"""
MORE_FLOWS = """
from orchestrator import node

@node(threaded=True)
def count_in_a_thread():
    return Order.objects.count()

threaded = Workflow(name="threaded", edges=[(START, count_in_a_thread)])
"""
ORDERING = """
from django.db import transaction
from orders.refunds import request_refund
from orders.models import Order

kept, undone = Order.objects.create(), Order.objects.create()
request_refund(kept)
with transaction.atomic():
    request_refund(undone)
    transaction.set_rollback(True)
"""


def documented(name):
    page = (ROOT / "docs" / "existing-projects.md").read_text()
    return re.search(rf"```py\n# {name}\n(.*?)```", page, re.DOTALL)[1]


@pytest.fixture(scope="module")
def c(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    with (
        postgres_server("shop", "pw", "shop") as port,
        Cluster(["orders.flows"], project, fsync="no", in_flight=10) as cluster,
        psycopg.connect(f"postgresql://shop:pw@127.0.0.1:{port}/shop", autocommit=True) as cluster.database,
    ):

        def manage(*arguments):
            subprocess.run([sys.executable, *arguments], cwd=project, env=cluster.env, check=True)

        manage("-m", "django", "startproject", "shop", ".")
        with open(project / "shop" / "settings.py", "a") as settings:
            settings.write(SETTINGS.format(port=port))
        (project / "orders").mkdir()
        (project / "orders/__init__.py").touch()
        (project / "orders/models.py").write_text(MODELS)
        (project / "orders/flows.py").write_text(documented("orders/flows.py") + MORE_FLOWS)
        (project / "orders/refunds.py").write_text(documented("orders/refunds.py"))
        cluster.env["DJANGO_SETTINGS_MODULE"] = "shop.settings"
        cluster.worker(slots=1, ready=False)
        manage("manage.py", "migrate", "--run-syncdb", "-v", "0")
        cluster.await_ready(cluster.workers[0])
        manage("manage.py", "shell", "-c", ORDERING)
        yield cluster


def connections(c):
    others = "select count(*) from pg_stat_activity where backend_type = 'client backend' and pid <> pg_backend_pid()"
    return c.database.execute(others).fetchone()[0]


def test_a_run_starts_on_commit_only_and_leaves_no_connection(c):
    assert c.client.run("refund-1").result(60) == "refunded"
    assert c.database.execute("select status from orders_order order by id").fetchall() == [("refunded",), ("new",)]
    assert [run.id for run in c.client.runs(flow="refund")] == ["refund-1"]
    until(lambda: connections(c) == 0, 20)


def test_a_threaded_leaf_leaves_no_connection(c):
    assert c.client.start("threaded").result(60) == 2
    until(lambda: connections(c) == 0, 20)


def test_commands_load_flows_that_import_models(c):
    drawn = c.cli("graph", "refund")
    assert "mark_refunded" in drawn.stdout, drawn.stderr
