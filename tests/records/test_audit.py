"""Searching the audit log, and its chain."""

import pytest

from orchestrator import ConflictError
from orchestrator.client import audit_log, search
from tests.records.rig import approve_all, expire, sql


def fill(h):
    batch = h.start("reviews", ["A", "B"], run_id="batch", by="ana", labels={"shop": "eu"})
    for request in batch.wait().requests:
        h.answer(request.id, {"approve": True}, by={"A": "ben", "B": "cy"}[request.payload["order"]])
    batch.result()
    h.skip(10)
    h.start("batch", ["bad"], run_id="broken", by="ana").wait()
    h.start("reviews", ["A"], run_id="again", by="ben").wait()
    h.run("again").cancel(by="olga")
    h.skip()


def check_searches(h):
    def found(**filters):
        wanted = audit_log.AuditFilter(**filters)
        newest = [(e.action, e.run_id) for e in h.audit(**filters)]
        oldest = search.every(lambda cursor: audit_log.entries(h._deployment_.views, wanted, cursor, 2, False))
        assert [(e.action, e.run_id) for e in oldest] == newest[::-1]
        return newest[::-1]

    assert found(by="ben") == [("answer", "batch"), ("start", "again")]
    assert found(action="fail") == [("fail", "broken")]
    assert found(run_id="batch", by="cy") == [("answer", "batch")]
    assert [action for action, _ in found(labels={"shop": "eu"})] == ["start", "answer", "answer", "complete"]
    split = next(h.audit("broken", action="start")).at
    assert (len(found(until=split)), len(found(since=split))) == (4, 4)
    return found


def test_it_is_searched_alike_in_redis_and_in_the_archive(h):
    fill(h)
    for _ in range(2):
        found = check_searches(h)
        assert found(labels={"order": "B"}) == [("start", "batch"), ("answer", "batch"), ("complete", "batch")]
        assert [e.by for e in h.audit(labels={"order": "A"}, action="answer")] == ["ben"]
        expire(h)


def test_without_an_archive_it_is_searched_and_kept_in_redis(plain):
    fill(plain)
    check_searches(plain)
    expire(plain)
    assert len(list(plain.audit())) == 8
    with pytest.raises(ConflictError, match="ORCHESTRATOR_ARCHIVE_URL"):
        plain.verify_audit()


def test_verify_shows_each_kind_of_change_also_after_an_erasure(h, url):
    approve_all(h, h.start("reviews", ["A"], run_id="erased"))
    approve_all(h, h.start("reviews", ["B"], run_id="kept"))
    h.run("erased").erase()
    expire(h)
    whole = h.verify_audit()
    assert (whole.entries, whole.problems, whole.notes) == (7, [], [])
    sql(url, "create table saved as select * from audit")
    for change, words in {
        "update audit set actor = 'mallory' where position = 2": "Entry 2 (answer of erased) has been changed",
        "update audit set at = (select at from saved where position = 1) where position = 7": "Entry 7 (erase",
        """update audit set detail = '{"answer": false}' where position = 5""": "Entry 5 (answer of kept) has had",
        """update audit set detail = '{"answer": false}' where position = 2""": "Entry 2 (answer of erased) has had",
        "update audit set detail = null, salt = null where position = 5": "no erasure is on record",
        "delete from audit where position = 1": "Entry 1 is missing",
        "delete from audit where position in (3, 4)": "entries 3 to 4 are missing",
        "delete from audit where position = 7": "Entry 7 is missing",
        "delete from audit": "entries 1 to 7 are missing",
    }.items():
        sql(url, change)
        assert words in " ".join(h.verify_audit().problems), change
        sql(url, "delete from audit")
        sql(url, "insert into audit select * from saved")
    h.start("same").result()
    h.skip()
    assert not h.verify_audit(whole.link).problems
    assert "no longer has the hash" in h.verify_audit("7:" + "0" * 64).problems[0]
