"""`orchestrator doctor`."""

import json
import re

from orchestrator import OrchestratorError, Settings
from orchestrator.cli.checks import CHECKS, run_checks
from orchestrator.store.health import Finding
from tests.servers.rig import doctor, hosting
from tests.support.cluster import KEYS, until


def test_it_passes_a_sound_deployment_and_names_each_remedy(monkeypatch):
    with hosting(fsync="always") as c:
        store = c.client._deployment_.store

        def said(check):
            return " ".join(
                f"{f.level}: {f.text} {f.remedy}" for name, f in run_checks(store, Settings()) if name == check
            )

        assert "problem: No worker is running. Start one" in said("workers")
        c.worker(1, queues="orchestrator")
        sound = c.cli("doctor")
        assert sound.returncode == 0 and [line.split()[:2] for line in sound.stdout.splitlines()] == [
            ["ok", name] for name in ("connection", *CHECKS)
        ]

        c.client.start("elsewhere")
        until(lambda: "problem: No worker serves the queue abroad" in said("queues"))
        assert "orchestrator worker --queues abroad" in said("queues")
        for name, value, check, words in [
            ("appendfsync", "everysec", "persistence", "warning: .* Set appendfsync always."),
            ("appendonly", "no", "persistence", "problem: .* Set appendonly yes."),
            ("maxmemory", "1gb", "eviction", "ok: "),
            ("maxmemory-policy", "allkeys-lru", "eviction", "problem: .* Set maxmemory-policy noeviction."),
        ]:
            c.redis.config_set(name, value)
            assert re.match(words, said(check))

        (ours,) = map(json.loads, c.redis.hvals(KEYS.workers))
        newer = ours | {"name": "newer", "version": "9.0", "code": "other", "settings": {}}
        first = {"name": "first", "queues": [], "slots": 1, "flows": [], "ready": True}
        for about in (newer, first):
            c.redis.hset(KEYS.workers, about["name"], json.dumps(about))
            c.redis.zadd(KEYS.leases, {about["name"]: 2**50})
        for words in (
            "release wait for no replica",
            "9.0 on newer",
            "LEASE_SECONDS: the default on newer; 3 on w000",
            "versions of the flows: orchestrator",
        ):
            assert words in said("workers")

        def fails(store, settings):
            raise OrchestratorError("It is away.")

        monkeypatch.setitem(CHECKS, "failing", fails)
        monkeypatch.setitem(CHECKS, "added", lambda store, settings: [Finding("warning", "It lags.", "Wait.")])
        assert (said("failing"), said("added")) == ("problem: It is away. ", "warning: It lags. Wait.")

        c.kill(c.server)
        (only,) = doctor(c).values()
        assert only.startswith("problem: Cannot reach Redis")
