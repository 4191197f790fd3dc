from tests.integration.sending import FLOWS
from tests.support.cluster import KEYS, Cluster, until


def test_a_worker_that_starts_on_a_full_redis_makes_room_by_expiring_runs():
    with Cluster([FLOWS], fsync="no") as c:
        first = c.worker(1)
        c.client.start("single", "x" * 5_000_000).wait(60)
        first.terminate()
        first.wait(60)
        c.redis.config_set("maxmemory", 6_000_000)
        assert c.redis.info("memory")["used_memory"] > 6_000_000

        second = c.worker(1, ready=False, ORCHESTRATOR_RETENTION_SECONDS="3")
        until(lambda: not c.redis.zcard(KEYS.ended), 60, "the run to expire")
        c.await_ready(second)
        assert c.client.start("single", 1).result(60) == 1
