"""The soak's own account of what happened, to which it holds the archive at the end."""

import itertools
import time
from collections import Counter
from typing import Any

from orchestrator import Client
from orchestrator.store import archiving
from tests.records.rig import sql
from tests.support.cluster import KEYS, until

RETENTION_SECONDS = 30
SMALL_RUNS = 3


class Witness:
    """A batch is archived only at its end, so small runs keep the archive at work while it is killed."""

    def __init__(self, cluster: Any, archive: Any) -> None:
        self._cluster, self._archive, self._url = cluster, archive, archive.url()
        self._numbers, self._restart_at = itertools.count(), None
        self._small: dict[str, str] = {}
        self._outputs: dict[str, Any] = {}
        self.answers: Counter[tuple[str, str]] = Counter()
        """By request and person."""

    def start_small_runs(self) -> None:
        """Each is for an order that is too old, so it pays nothing."""
        if self._restart_at and time.monotonic() > self._restart_at:
            self._restart()
        orders = {f"OLD-{next(self._numbers)}": 100 for _ in range(SMALL_RUNS)}
        self._cluster.shop.add(orders, 45)
        for order in orders:
            self._small[self._cluster.client.start("refund", order, f"small-{order}", labels={"kind": "small"}).id] = (
                order
            )

    def ended(self, run_id: str, output: Any) -> None:
        self._outputs[run_id] = output

    def kill_archive(self, chance: Any) -> None:
        """In the middle of a write, if one comes within two seconds. It stays down while runs go on."""
        if self._restart_at:
            self._restart()
        deadline = time.monotonic() + 2
        writing = "select 1 from pg_stat_activity where backend_xid is not null"
        while time.monotonic() < deadline and not sql(self._url, writing):
            pass
        self._archive.kill()
        self._restart_at = time.monotonic() + chance.uniform(0.5, 6)

    def _restart(self) -> None:
        self._archive.start()
        self._restart_at = None

    def compare(self, outcomes: dict[str, str]) -> list[str]:
        """Once all has left Redis, so that every answer comes from the archive."""
        if self._restart_at:
            self._restart()
        redis, store = self._cluster.redis, self._cluster.client._deployment_.store
        until(lambda: not redis.exists(f"{KEYS.runs}running:"), 300, "the small runs")
        # A pending refund starts a run that waits for the service's webhook, which the soak does not send.
        cancelled = [
            done.run_id for done in self._cluster.client.cancel_runs(self._cluster.client.runs(status="waiting"))
        ]
        until(lambda: not archiving.backlog(store).owes, 300, "the archive")
        self._cluster.skip(RETENTION_SECONDS)
        for key in (f"{KEYS.runs}:", KEYS.audit_by_run, KEYS.audit_more, KEYS.labels):
            until(lambda key=key: not redis.exists(key), 120, f"{key} to be emptied")
        ids, db = [*self._small, *self._outputs], self._url
        answers = "select facts->>'request_id', actor from audit where action = 'answer'"
        last = (
            "select distinct on (labels->>'order') labels->>'order', labels->>'outcome' from executions "
            "where labels->>'outcome' is not null order by labels->>'order', sequence desc"
        )
        labels = "select run_uid, number, key, value from executions, json_each_text(labels)"
        with Client(self._cluster.url, archive_url=db) as client:
            pairs = {
                "runs": (
                    sql(db, "select id, status from runs"),
                    [(id, "completed") for id in ids] + [(id, "cancelled") for id in cancelled],
                ),
                "listed runs": ([run.id for run in client.runs()], ids + cancelled),
                "outputs": (
                    [client.run(id).result() == output for id, output in self._outputs.items()],
                    [True] * len(self._outputs),
                ),
                "starts and endings": (
                    sql(db, "select run_id, action from audit where action in ('start', 'complete', 'cancel')"),
                    [(id, action) for id in ids for action in ("start", "complete")]
                    + [(id, action) for id in cancelled for action in ("start", "cancel")],
                ),
                "answers in the audit log": (sql(db, answers), self.answers.elements()),
                "answered requests": (
                    sql(db, "select id, answered_by from requests where status = 'answered'"),
                    set(self.answers),
                ),
                "outcomes": (sql(db, last), (outcomes | dict.fromkeys(self._small.values(), "denied")).items()),
                "labels": (
                    sql(db, "select run_uid, number, name, value from labels where number > 0"),
                    sql(db, labels),
                ),
                "labelled executions": (
                    sql(db, "select run_id, count(distinct id) from executions group by run_id"),
                    sql(db, "select id, labelled from runs where labelled > 0"),
                ),
            }
            problems = [f"the audit chain: {problem}" for problem in client.verify_audit().problems]
        for what, (found, expected) in pairs.items():
            found, expected = Counter(iter(found)), Counter(iter(expected))
            if found != expected:
                problems.append(
                    f"the archive's {what} lack {list(expected - found)[:3]}, and have {list(found - expected)[:3]}"
                )
        return problems

    def counts(self) -> dict[str, int]:
        tables = ("runs", "executions", "requests", "audit")
        return {table: sql(self._url, f"select count(*) from {table}")[0][0] for table in tables}
