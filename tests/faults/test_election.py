"""Real workers elect one sweeper, and replace it."""

from tests.support.cluster import KEYS, Cluster, until
from tests.support.release import release_bin


def test_another_worker_fires_the_timers_long_before_the_dead_sweepers_lease_ends():
    with Cluster(["tests.store.test_upkeep"], lease_seconds=600) as c:
        first = c.worker(slots=1)
        run = c.client.start("sleeper")
        until(lambda: c.redis.exists(KEYS.timers))
        c.worker(slots=1)
        c.kill(first)
        c.skip(50)
        assert run.result(timeout=60) == "woke"


def test_mixed_is_set_while_a_worker_of_the_release_lives(tmp_path):
    (tmp_path / "nothing.py").touch()
    with Cluster(["nothing"], path=tmp_path) as c:
        c.worker(slots=1)
        assert not c.redis.hexists(KEYS.config, "mixed")
        old = c.spawn("old", [release_bin() / "orchestrator", "worker", "--concurrency=1"], PYTHONPATH=str(tmp_path))
        until(lambda: c.redis.hexists(KEYS.config, "mixed"), 120)
        c.kill(old)
        until(lambda: not c.redis.hexists(KEYS.config, "mixed"))
