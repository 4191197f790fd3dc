"""Stored waits for signals, limits, undos, schedules, labels, pauses and later starts open whole, and go on.

Running this module wrote the file. It is kept for good.
"""

import datetime as dt

import pytest

from orchestrator.testing import Harness
from tests.release import waiting_flows
from tests.release.stored import FOLDER, load, save

FILE = FOLDER / "format-1-waiting.json"


def write():
    with Harness(waiting_flows) as h:
        h.start("arrival", "A-1", run_id="listening", labels={"customer": "c-7"})
        h.signal("parcel.arrived", {"grams": 2}, key="A-2", id="early")
        h.start("undoable", "sku", run_id="undoable")
        h.start("limited", [1, 2, 3], run_id="limited", priority="low")
        h.start("plain", "later", run_id="later", at=h.now() + dt.timedelta(hours=1))
        h.start("plain", "paused", run_id="paused").pause(by="ana")
        h.set_schedule("daily", "plain", "due", every=86400)
        h.skip(1)
        save(h, FILE)


@pytest.fixture
def h():
    with Harness(waiting_flows) as harness:
        load(FILE, harness.redis_url)
        yield harness


def test_signals_and_labels(h):
    assert [run.id for run in h.runs(labels={"customer": "c-7", "order": "A-1"})] == ["listening"]
    assert h.signal("parcel.arrived", {"grams": 1}, key="A-1")
    assert not h.signal("parcel.arrived", {"grams": 3}, key="A-2", id="early")
    assert [h.run("listening").result(), h.start("arrival", "A-2").result()] == [{"grams": 1}, {"grams": 2}]


def test_a_stored_step_is_undone(h):
    h.answer(h.requests("undoable")[0], False)
    assert h.run("undoable").wait().status == "failed"
    assert [(undo.input, undo.output) for undo in h.calls("release")] == [("sku", "reserved sku")]


def test_what_a_limit_has_spent_still_counts(h):
    h.skip(3000)
    assert h.calls("pay") == []
    assert h.run("limited").result() == ["paid 1", "paid 2", "paid 3"] and h.calls("pay") == [2, 3]


def test_a_pause_a_later_start_and_a_schedule(h):
    h.skip(60)
    assert h.calls("echo") == []
    h.run("paused").resume()
    h.skip_to("daily")
    assert h.calls("echo") == ["paused", "later", "due"]


if __name__ == "__main__":
    write()
