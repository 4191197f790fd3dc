"""What a release stored opens whole, and its runs go on."""

import pytest

from orchestrator.client.views import Views
from orchestrator.store import access
from orchestrator.store.protocol import keys
from orchestrator.testing import Harness
from tests.release import released_flows
from tests.release.stored import FLOWS, FOLDER, load

PAID = "paid 12.50 for 2026-01-02"


@pytest.fixture(params=range(1, keys.FORMAT + 1), ids="format-{}".format)
def restored(request):
    with Harness(released_flows) as harness:
        yield harness, load(FOLDER / f"format-{request.param}.json", harness.redis_url)


@pytest.mark.parametrize("flow", FLOWS)
def test_runs_go_on_and_repeat_nothing(restored, flow):
    harness, _ = restored
    paused, sleeping, failed, finished = runs = [
        harness.run(f"{flow}-{mode}") for mode in ("paused", "sleeping", "failed", "finished")
    ]
    assert [run.info().status for run in runs] == ["waiting", "running", "failed", "completed"]
    assert finished.info().output == PAID
    assert failed.info().error == "ConnectionError: The gateway is down"

    (request,) = paused.info().requests
    harness.answer(request.id, {"response": "yes"} if flow == "Steps" else "yes", by="ben")
    failed.retry()
    assert (paused.result(), failed.result()) == (PAID, PAID)
    assert sleeping.info().status == "running"
    harness.skip(3600)
    assert sleeping.info().output == PAID
    assert all(run.info().state["reserved"] for run in runs)
    # Only a batch whose one place was taken, by a sleeping or a failed item, had an item still to begin.
    assert set(harness.calls("reserve")) <= {"finished"}


def test_the_audit_log_the_trees_and_a_token_open(restored):
    harness, stored = restored
    views = Views(harness._store, masked=True)
    assert [(entry.action, entry.by) for entry in views.audit().items] == [("start", "ana")] * 24
    assert all(views.children(run.id) for run in views.runs().items)
    assert access.by_secret(harness._store, stored["token"], "127.0.0.1").name == "ana"
