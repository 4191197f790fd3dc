"""Erasure, wherever the run is by then."""

import pytest

from orchestrator import Client, ConflictError, NotFoundError, OrchestratorError
from orchestrator.client import erasure
from orchestrator.store import queries
from orchestrator.store.protocol import commands
from tests.faults import rig
from tests.records.rig import approve_all, archive_text, expire, redis_text
from tests.support.cluster import KEYS


def files(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def holders(h, word):
    """The places that still have it."""
    places = {"redis": redis_text(h._store.redis), "artifacts": repr(files(h._settings.data_dir))}
    if url := h._settings.archive_url:
        places["archive"] = archive_text(url)
    return {place for place, text in places.items() if word in text}


def person(h, name, **options):
    run = h.start("personal", name, state={"first": name}, labels={"name": name}, by="ana", **options)
    approve_all(h, run)
    return run


@pytest.mark.parametrize("expired", [False, True])
def test_it_goes_from_everywhere_and_who_did_what_stays(h, tmp_path, expired):
    run, other = person(h, "Needle", session_id="own"), person(h, "Other")
    h.skip()
    assert holders(h, "Needle") == {"redis", "artifacts", "archive"}
    if expired:
        expire(h)
    kept = other.info()
    assert run.erase(by="bo").remaining == run.erase(by="bo").remaining == []
    assert holders(h, "Needle") == set() and b"Needle" not in files(tmp_path)
    assert not list(h.find(customer="Needle")) and not list(h.runs(labels={"name": "Needle"}))
    assert other.info() == kept and len(list(h.find(customer="Other"))) == 1
    for _ in range(2):
        info = run.info()
        assert (info.status, info.started_by, info.output, info.state) == ("completed", "ana", None, {})
        assert info.erased_at and not h.verify_audit().problems
        trail = [(entry.action, entry.by) for entry in h.audit(run.id)]
        assert trail == [("erase", "bo"), ("complete", None), ("answer", "ben"), ("start", "ana")]
        with pytest.raises(ConflictError, match="erased"):
            h.start("personal", "Needle", run_id=run.id)
        expire(h)
    assert rig.left_by_runs(h) == []


def test_without_an_archive_it_reaches_the_audit_log_of_a_run_that_has_expired(plain):
    gone = person(plain, "Early", run_id="gone")
    expire(plain)
    here = person(plain, "Late")
    for run in (gone, gone, here):
        run.erase(by="bo")
    assert holders(plain, "Early") == holders(plain, "Late") == set()
    assert len(list(plain.audit(action="erase"))) == 2
    with pytest.raises(NotFoundError):
        erasure.erase(plain._deployment_.views, "never", "bo")


def test_only_a_run_at_rest_is_erased_and_it_is_not_retried(plain):
    waiting = plain.start("reviews", ["A"])
    waiting.wait()
    with pytest.raises(ConflictError, match="cancel it first"):
        waiting.erase()
    late = plain.start("same", "Needle")

    def cancel_and_erase():
        late.cancel()
        with pytest.raises(ConflictError, match="still finishing"):
            late.erase()

    rig.during(plain, "echo", cancel_and_erase)
    late.wait()
    failed = plain.start("batch", ["bad Needle"])
    failed.wait()
    late.erase(), failed.erase()
    assert holders(plain, "Needle") == set()
    with pytest.raises(OrchestratorError, match="result has been erased"):
        failed.result()
    with pytest.raises(ConflictError, match="is erased"):
        failed.retry()


@pytest.mark.parametrize("expired", [False, True])
def test_state_that_other_runs_use_is_kept_and_said_unless_asked_for(h, expired):
    run = person(h, "Needle", user_id="u")
    if expired:
        expire(h)
    assert "shares with other runs" in run.erase().remaining[0]
    assert holders(h, "Needle") == {"redis"}
    assert run.erase(shared_state=True).remaining == []
    assert holders(h, "Needle") == set()


def test_a_sessions_state_goes_with_its_last_run(plain):
    first, second = person(plain, "Needle", session_id="s"), plain.start("same", session_id="s")
    second.result()
    assert first.erase().remaining and second.info().state["name"] == "Needle"
    assert not second.erase().remaining and holders(plain, "Needle") == set()


def test_workers_finish_what_the_caller_could_not(h):
    run, other = person(h, "Needle"), person(h, "Other")
    h.skip()
    h._store.call(commands.Erase(run=queries.run_key(run.id), id=run.id, by="bo", shared=False, scopes=[]))
    with Client(h.redis_url) as without_archive:
        without_archive._deployment_.views.settings = h._settings
        assert "A worker erases the archive's copy" in without_archive.run(other.id).erase().remaining[0]
    h.skip()
    erasure.finish(h._store, h._settings)
    assert holders(h, "Needle") == holders(h, "Other") == set() and not h._store.redis.exists(KEYS.erasing)
    assert not h.verify_audit().problems


def test_it_reaches_signals_parked_messages_and_what_an_undo_kept(h):
    h.signal("parcel", {"grams": "Needle"}, key="Needle-7", id="event")
    h.signal("parcel", {"grams": 1}, key="Needle-7", by="carrier")
    h.signal("parcel", {"grams": 2}, key="Other-7")
    run = h.start("returning", "Needle-7")
    run.signal("never.awaited", "Needle")
    assert (run.wait().status, run.info().undone) == ("failed", 1)
    h.skip()
    assert h._store.redis.hlen(KEYS.parked) == 1
    assert run.erase().remaining == []
    assert holders(h, "Needle") == set() and holders(h, "Other-7") == {"redis", "archive"}
    assert not h._store.redis.exists(KEYS.parked, KEYS.parked_messages) and not h.verify_audit().problems
    for change in (lambda: run.signal("parcel", 1), run.pause, lambda: run.cancel(undo=True)):
        with pytest.raises(ConflictError):
            change()
    expire(h)
    assert (run.info().archived, run.info().undone) == (True, 1)
