"""Leaves that share a pool process are still executions of their own."""

import pytest

from orchestrator import node
from tests.faults import isolation_flows
from tests.support.cluster import Cluster, until

FLOWS = isolation_flows.__name__


@pytest.fixture(scope="module")
def c():
    with Cluster([FLOWS], fsync="no", in_flight=100) as cluster:
        cluster.worker(1)
        yield cluster


def staying(c, name, flow="staying"):
    run = c.client.start(flow, name)
    until(lambda: c.hits(FLOWS)[f"stay {name}"])
    return run


def let_go(c, name):
    c.client.start("telling_async", f"leave {name}").result(60)


@pytest.mark.parametrize("flow", ["meeting", "meeting_in_threads"])
def test_one_process_runs_them_at_once_each_with_its_own_context(c, flow):
    names = [f"n{n}" for n in range(60)]
    assert c.client.start(flow, [[flow, 60, name] for name in names]).result(120) == names
    assert c.hits(FLOWS)[flow] == 60


def test_a_timeout_and_a_cancel_end_one_leaf_only(c):
    kept, cancelled, late = staying(c, "kept"), staying(c, "cancelled"), staying(c, "late", "staying_briefly")
    cancelled.cancel()
    assert "NodeTimeoutError" in late.wait(60).error
    until(lambda: c.hits(FLOWS)["left cancelled"])
    assert not c.hits(FLOWS)["left kept"]
    let_go(c, "kept")
    assert kept.result(60) == "kept" and c.hits(FLOWS)["stay kept"] == 1


def test_a_blocking_leaf_has_its_process_to_itself(c):
    runs = [c.client.start(flow, f"mixed {n}") for n in range(12) for flow in ("telling", "napping")]
    meeting = c.client.start("meeting", [["three", 1, f"m{n}"] for n in range(30)])
    assert [run.result(120) for run in runs][::2] == [[]] * 12
    assert len(meeting.result(120)) == 30


def test_a_brief_leaf_that_turns_out_slow_holds_up_no_other():
    with Cluster([FLOWS], fsync="no", in_flight=100) as c:
        c.worker(2)
        run = c.client.start("brief", list(range(300)))
        until(lambda: run.info().executions.done >= 299, 120)
        c.client.start("telling_async", "go on")
        assert run.result(60) == list(range(300))
        assert set(c.hits(FLOWS).values()) == {1}


def test_a_leaf_that_blocks_the_loop_is_named_and_then_runs_alone(c):
    assert c.client.start("hogging", 1).result(60) == 1
    assert "hog blocked the event loop" in c.log(c.workers[0])
    other, hogging = staying(c, "other"), c.client.start("hogging", 2)
    with pytest.raises(TimeoutError):
        hogging.wait(1.5)
    with open(c.folder / FLOWS, "a") as hits:
        hits.write("leave other\n")
    assert (other.result(60), hogging.result(60)) == ("other", 2)


def test_leaves_beside_one_that_blocks_for_good_go_on_elsewhere():
    with Cluster([FLOWS], fsync="no", in_flight=100, lease_seconds=2) as c:
        first = c.worker(1)
        neighbour = staying(c, "neighbour")
        hog = c.client.start("hogging_for_good")
        until(lambda: c.hits(FLOWS)["hogs"])
        c.worker(1)
        let_go(c, "neighbour")
        assert neighbour.result(60) == "neighbour" and "hog_for_good still blocks" in c.log(first)
        c.client.start("telling_async", "stop hogging")
        assert hog.result(60) is None


def test_a_thread_that_hangs_times_out_and_its_process_is_replaced(c):
    before, _ = c.client.start("identity").result(60)
    assert "NodeTimeoutError" in c.client.start("stuck_thread", "thread").wait(60).error
    assert c.client.start("identity").result(60)[0] != before


def test_only_the_leaf_that_kills_its_process_fails(c):
    runs = [c.client.start("napping", n) for n in range(3)]
    assert "lost its worker 5 times" in c.client.start("killing", "process").wait(180).error
    assert [run.result(60) for run in runs] == [0, 1, 2]


def test_threaded_is_refused_on_an_async_function():
    with pytest.raises(ValueError, match="plain `def` function"):
        node(isolation_flows.nap, threaded=True)
