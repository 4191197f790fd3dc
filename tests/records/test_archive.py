"""What the archive takes, what its readers get, and what happens when it is away or lost."""

import concurrent.futures
import shutil

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from orchestrator import Client, ConflictError, NodeError, NotFoundError, OrchestratorError, UnavailableError
from orchestrator.archive import database, tables
from orchestrator.client import search
from orchestrator.store import archiving, queries
from orchestrator.store.protocol import commands
from orchestrator.testing import Harness
from tests.faults import rig
from tests.records.rig import FLOWS, RETENTION, approve_all, archive_text, expire, ids, in_redis, sql
from tests.support.cluster import KEYS, ROOT

ODD = ["'; drop table runs; --", "100%_\\", "<b>é</b>\u00a0", "a=b c"]


def test_migrations_side_by_side_give_the_declared_tables(url):
    def write(_):
        archive = database.Archive(url, None)
        with archive.writing() as session:
            found = session.progress["id"]
        archive.close()
        return found

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(write, range(4)))) == 1
    with sa.create_engine(url.replace("ql:", "ql+psycopg:"), poolclass=sa.NullPool).connect() as connection:
        options = {"version_table": database.VERSION_TABLE, "compare_type": False}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata) == []


def test_a_reader_gets_the_same_after_the_retention(h):
    h.start("batch", ODD, run_id="odd", labels={"note": ODD[0]}, by="ana").result()
    h.start("batch", ["bad-1"], run_id="failed").wait()
    approve_all(h, h.start("personal", "Ada", run_id="asked"))
    h.start("same", [10**30, "\0", "\ud800", {"$": 1.5}], run_id="values").result()
    h.start("same", 10**30 + 1, run_id="number").result()

    def read():
        stories = [h.story(order=order).model_dump() for order in (*ODD, "Ada", "bad-1")]
        for x in (x for story in stories for x in story["executions"]):
            del x["children"], x["archived"]
        return (
            [h.run(run.id).info().model_dump(exclude={"archived"}) for run in h.runs()],
            [(story["executions"], story["decisions"]) for story in stories],
            ids(h.runs(labels={"note": ODD[0], "order": ODD[1]})),
            ids(h.runs(status="failed", flow="batch")),
            list(h.audit()),
        )

    before = read()
    expire(h)
    assert rig.left_by_runs(h) == [] and not h._store.redis.xlen(KEYS.audit)
    assert not h._store.redis.exists(KEYS.audit_by_run, KEYS.audit_more, KEYS.audit_more_by_run)
    assert read() == before and all(run.archived for run in h.runs())
    assert h.run("number").result() == 10**30 + 1
    with pytest.raises(NodeError, match="bad-1 is no order"):
        h.run("failed").result()
    with pytest.raises(ConflictError, match="cannot change"):
        h.run("failed").retry()


def test_sensitive_fields_are_masked_there(h, url):
    run = h.start("card", {"holder": "Ada", "pan": "4111111111111111"})
    assert run.result()["pan"] == "4111111111111111"
    approve_all(h, h.start("reviews", ["A"]))
    expire(h)
    assert run.result() == {"holder": "Ada", "pan": "********"}
    assert "4111111111111111" not in archive_text(url) and "'73910'" not in archive_text(url).replace('"', "'")


def test_lists_page_through_both_places_without_a_gap_or_a_double(h):
    for n in range(12):
        run = h.start("reviews" if n % 5 == 0 else "batch", [f"{n}a", f"{n}b"], run_id=str(n), labels={"all": "yes"})
        run.wait()
        if n == 7:
            expire(h)

    def paged(read):
        return list(search.every(lambda cursor: read(h._deployment_.views, cursor)))

    for labels in ({}, {"all": "yes"}):
        found = paged(
            lambda views, cursor, labels=labels: search.runs(views, search.RunFilter(labels=labels), cursor, 2)
        )
        assert ids(found) == [str(n) for n in reversed(range(12))]
    found = paged(lambda views, cursor: search.find(views, {"outcome": "paid"}, cursor, 3))
    assert [x.labels["order"] for x in found] == [f"{n}{s}" for n in reversed(range(12)) if n % 5 for s in "ba"]


def test_archived_runs_are_filtered_by_time(h):
    starts = []
    for n in range(4):
        starts.append(h.start("same", n, run_id=str(n)).wait().started_at)
        h.skip(10)
    expire(h)
    for labels in ({}, {"kind": "echo"}):
        assert ids(h.runs(labels=labels, since=starts[1], until=starts[3])) == ["2", "1"]
        assert not list(h.runs(labels=labels, until=starts[0]))


def test_the_documented_queries_run(h, url):
    h.start("batch", ["ORD-00017"]).result()
    approve_all(h, h.start("reviews", ["A"]))
    h.skip()
    block = (ROOT / "docs/archive.md").read_text().partition("```sql")[2].partition("```")[0]
    assert [len(sql(url, query)) for query in block.split(";")[:-1]] == [1, 1, 1]


def test_a_used_id_stays_used_also_for_a_client_without_the_archive(h):
    h.start("same", 1, run_id="once").result()
    expire(h)
    assert h.start("same", 1, run_id="once").result() == 1
    with Client(h.redis_url) as other:
        with pytest.raises(ConflictError, match="archived"):
            other.start("same", 2, run_id="once")
        with pytest.raises(NotFoundError, match="ORCHESTRATOR_ARCHIVE_URL"):
            other.run("once")
    assert len(h.calls("echo")) == 1


def test_a_run_that_changes_after_its_copy_is_copied_again(h, url):
    h.replace("settle", ValueError("not now"))
    run = h.start("batch", ["A"])
    run.wait()
    h.skip()
    assert sql(url, "select status from runs") == [("failed",)]
    h.replace("settle", "paid")
    run.retry()
    assert not list(h.runs(status="failed"))
    run.result()
    cancelled = h.start("same", 1)
    rig.during(h, "echo", lambda: (cancelled.cancel(), h._archiver.round()))
    cancelled.wait()
    expire(h)
    assert sql(url, "select status from runs order by sequence") == [("completed",), ("cancelled",)]
    assert [(x.status, x.output) for x in h.find(kind="echo")] == [("completed", 1)]


def test_a_copy_whose_note_is_lost_doubles_nothing(h, url, monkeypatch):
    h.skip()
    call = h._store.call

    def forgetful(command, *more):
        return ({}, []) if isinstance(command, commands.NoteArchived) else call(command, *more)

    with monkeypatch.context() as patch:
        patch.setattr(h._store, "call", forgetful)
        approve_all(h, h.start("reviews", ["A", "B"]))
        expire(h)
        assert in_redis(h._store.redis, ids(h.runs())[0])
    expire(h)
    counts = [sql(url, f"select count(*) from {table}")[0][0] for table in ("runs", "executions", "requests", "audit")]
    assert counts == [1, 2, 2, 4] and not h.verify_audit().problems


def test_a_damaged_run_holds_up_no_other(h, url):
    h.skip()
    runs = [h.start("same", n, run_id=str(n)) for n in range(3)]
    rig.drain(rig.worker(h))
    h._store.redis.hset(KEYS.run + queries.run_key("1"), "iroot", "{not json")
    expire(h)
    assert sql(url, "select id from runs order by id") == [("0",), ("2",)]
    assert runs[1].result() == 1 and archiving.backlog(h._store).runs == 1


def test_namespaces_share_an_archive_and_see_nothing_of_each_other(h, url):
    with Harness(FLOWS, archive_url=url, retention_seconds=RETENTION, namespace="other") as other:
        for harness, value in ((h, "ours"), (other, "theirs")):
            harness.start("same", value, run_id="one").result()
            expire(harness)
        other.run("one").erase()
        assert [x.output for x in h.find(kind="echo")] == ["ours"] and not list(other.find(kind="echo"))
        assert (h.verify_audit().entries, other.verify_audit().entries) == (2, 3)


def test_a_new_redis_takes_an_old_archive_over(h, url):
    h.start("same", 1, run_id="old").result()
    h.skip()
    with Harness(FLOWS, archive_url=url, retention_seconds=RETENTION) as fresh:
        assert fresh.run("old").info().output == 1
        fresh.skip()
        with pytest.raises(ConflictError):
            fresh.start("same", 1, run_id="old")
        fresh.start("same", 2, run_id="new").result()
        assert ids(fresh.runs()) == ["new", "old"] and len(list(fresh.audit())) == 4


@pytest.fixture
def away(tmp_path):
    """A harness whose archive is in a folder that can be moved."""
    (tmp_path / "here").mkdir()
    with Harness(FLOWS, archive_url=f"sqlite:///{tmp_path}/here/archive.db", retention_seconds=RETENTION) as harness:
        yield harness


def test_while_it_is_away_runs_go_on_nothing_expires_and_readers_are_told(away, tmp_path):
    away.start("same", 1, run_id="before").result()
    expire(away)
    (tmp_path / "here").rename(tmp_path / "gone")
    assert away.start("same", 2, run_id="during").result() == 2
    expire(away)
    backlog = archiving.backlog(away._store)
    assert (backlog.runs, backlog.audit_entries) == (1, 2) and backlog.seconds > RETENTION
    assert "Cannot use the archive" in backlog.cause and in_redis(away._store.redis, "during")
    found = away.runs()
    assert next(found).id == "during"
    with pytest.raises(UnavailableError, match="Older records are left out"):
        next(found)
    (tmp_path / "gone").rename(tmp_path / "here")
    away.skip()
    backlog = archiving.backlog(away._store)
    assert not (backlog.owes or backlog.cause or in_redis(away._store.redis, "during"))
    assert ids(away.runs()) == ["during", "before"]


def test_an_archive_restored_from_a_backup_gets_what_redis_still_has(away, tmp_path):
    away.start("same", 1, run_id="one").result()
    away.skip()
    shutil.copytree(tmp_path / "here", tmp_path / "backup")
    away.start("same", 2, run_id="two").result()
    away.skip()
    shutil.rmtree(tmp_path / "here")
    (tmp_path / "backup").rename(tmp_path / "here")
    assert away.verify_audit().problems == ["The entries 3 to 4 are missing."]
    expire(away)
    expire(away)
    assert ids(away.runs()) == ["two", "one"]
    assert "replaced or restored" in away.verify_audit().notes[0]


@pytest.mark.parametrize("bad", ["archive.db", "sqlite://", "mysql://user:hunter2@host/db"])
def test_an_address_that_cannot_be_an_archive_is_refused(bad):
    with pytest.raises(OrchestratorError, match="ORCHESTRATOR_ARCHIVE_URL") as refusal:
        database.Archive(bad, None)
    assert "hunter2" not in str(refusal.value)
