"""Limits on real workers: with leaves in flight, through a kill, on RabbitMQ and beside the first release."""

import itertools
import shutil

import pytest

from orchestrator import ConflictError
from tests.integration import test_rabbitmq
from tests.limits.watching import load
from tests.support.cluster import COMMAND, KEYS, ROOT, Cluster, until
from tests.support.release import release_bin

FLOWS = "tests.limits.worker_flows"


def events(c, key):
    rows = (label.split() for label in c.hits(FLOWS))
    return sorted((float(at), int(change), by) for at, change, name, by in rows if name == key)


def most_at_once(c, key):
    return max(itertools.accumulate(change for _, change, _ in events(c, key)))


def assert_limits_hold(c):
    paced = [c.client.start("paced", [["p", 0]] * 20) for _ in range(2)]
    keyed = [c.client.start("keyed", [[key, 0.2]] * 6) for key in "aab"]
    for run in paced + keyed:
        run.result(120)
    began = [at for at, change, _ in events(c, "p") if change == 1]
    assert len(began) == 40 and min(late - early for early, late in zip(began, began[10:], strict=False)) > 0.45
    assert most_at_once(c, "a") == 3 and most_at_once(c, "b") <= 3
    assert load(c.client, "pace") == load(c.client, "keyed") == (0, 0)


def test_with_leaves_in_flight_and_through_a_kill():
    with Cluster([FLOWS], fsync="no", in_flight=50, lease_seconds=3) as c:
        first = c.worker()
        assert_limits_hold(c)
        run = c.client.start("keyed", [["k", 2]] * 3 + [["k", 0]] * 3)
        until(lambda: events(c, "k"))
        c.kill(first)
        c.worker()
        assert run.result(120) == [None] * 6 and load(c.client, "keyed") == (0, 0)


@test_rabbitmq.pytestmark
def test_on_rabbitmq():
    with Cluster([FLOWS], fsync="no", in_flight=50) as c:
        c.env["ORCHESTRATOR_BROKER_URL"] = test_rabbitmq.start_rabbitmq(c)
        c.worker()
        assert_limits_hold(c)


def test_a_worker_refuses_declarations_that_disagree():
    with Cluster(["one", "two"], fsync="no") as c:
        for name, rate in (("one", 1), ("two", 2)):
            (c.folder / f"{name}.py").write_text(f"from orchestrator import Limit\nx = Limit('x', rate={rate})\n")
        worker = c.spawn("worker", [COMMAND, "worker"])
        assert worker.wait(120) != 0
        assert "rate=1 in one:x, and with rate=2 in two:x" in c.log(worker) and "Traceback" not in c.log(worker)


def test_beside_a_worker_of_the_first_release():
    with Cluster([FLOWS], fsync="no", lease_seconds=3) as c:
        old = c.folder / "old"
        for name in ("limits/worker_flows.py", "support/probe.py"):
            (old / "tests" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / "tests" / name, old / "tests" / name)
        c.worker()
        c.client.set_limit("keyed", paused=True)
        run = c.client.start("keyed", [["a", 0.1]] * 12)
        holder = c.client.start("locked", ["l", 0.5])
        until(lambda: load(c.client, "keyed") == (0, 12) and len(events(c, "l")) == 2)
        next_in_line = c.client.start("locked", ["l", 0])
        until(lambda: load(c.client, "lock") == (1, 1))
        batches = [c.client.start("free", [["f", 0.05]] * 40) for _ in range(5)]

        release = release_bin() / "orchestrator"
        c.await_ready(c.spawn("old", [release, "worker", "--name", "old", "--concurrency", "2"], PYTHONPATH=str(old)))
        with pytest.raises(ConflictError, match="cannot pause"):
            run.pause()
        until(lambda: not c.redis.hexists(KEYS.config, "sharing"))
        assert c.spawn("show", [release, "show", run.id], PYTHONPATH="").wait(60) == 0
        c.client.set_limit("keyed", paused=False)
        run.result(120)
        assert most_at_once(c, "a") <= 3 and {by for *_, by in events(c, "a")} == {"new"}

        # The release's own cancel knows nothing of the permit.
        assert c.spawn("cancel", [release, "cancel", holder.id], PYTHONPATH="").wait(60) == 0
        next_in_line.result(120)
        assert [len(batch.result(120)) for batch in batches] == [40] * 5
        until(lambda: load(c.client, "lock") == load(c.client, "keyed") == (0, 0))
