"""The commands for signals, undo and schedules, beside a real worker."""

import json
import re
import shlex

import pytest
from celery import Celery

from tests.support.cluster import Cluster, until


@pytest.fixture(scope="module")
def c():
    with Cluster([f"tests.waiting.test_{name}" for name in ("signals", "undo", "later")]) as c:
        c.worker()
        yield c


def test_run_says_how_to_send_the_signal(c):
    waits = c.cli("run", "notes", "1", "--run-id", "-n")
    assert waits.returncode == 3
    sent = c.cli(*shlex.split(re.search(r" (signal --key.*)", waits.stdout)[1]))
    assert (sent.stdout, c.client.run("-n").result(60)) == ("The signal is stored.\n", ["None"])
    c.cli("signal", "parcel", '{"grams": 1}', "--key", "nobody")
    (listed,) = json.loads(c.cli("signals", "--json").stdout)
    assert c.cli("signals", "drop", listed["number"]).returncode == 0 and c.client.signals() == []


def test_cancel_undoes_and_show_says_what(c):
    run = c.client.start("order", ["a", "ask"])
    run.wait(60)
    c.cli("cancel", run.id, "--undo")
    until(lambda: run.info().status == "cancelled")
    shown = c.cli("show", run.id).stdout
    assert "Steps undone: 1" in shown and re.search(r"act@1  completed  UNDONE", shown) and "take_back@act-1" in shown


def test_a_schedule_and_a_later_start(c):
    assert "Bad minute" in c.cli("schedules", "set", "s", "noted", "--cron", "60 * * * *").stderr
    assert "next starts noted" in c.cli("schedules", "set", "s", "noted", "--every", "1").stdout
    until(lambda: (latest := c.client.schedules()[0].latest_run) and latest.status == "completed")
    assert "is paused" in c.cli("schedules", "pause", "s").stdout
    assert re.search(r"s +noted +every 1.0 s +paused +s@", c.cli("schedules").stdout)
    later = json.loads(c.cli("start", "noted", "--at", "2100-01-31T09:00+01:00", "--json").stdout)
    assert later["starts_at"] == "2100-01-31T08:00:00Z"
    assert "with its zone" in c.cli("start", "noted", "--at", "2100-01-31T09:00").stderr


def test_celerys_own_client_delays_a_start_and_sends_a_signal(c):
    with Celery(broker=c.url, set_as_current=False) as app:
        app.send_task("orchestrator.start", ["returns", ["C", 60], "later"], countdown=2, queue="orchestrator.inbound")
        app.send_task("orchestrator.signal", ["parcel", {"grams": 7}, "C"], queue="orchestrator.inbound")
    until(lambda: list(c.client.audit("later")))
    assert c.client.run("later").result(60) == 7
