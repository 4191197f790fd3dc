"""What limits and fair shares give and cost: python -m benchmarks.limits [pace] [waiting] [cost] [share]"""

import statistics
import sys
import time

from benchmarks import idle, limited, ours
from tests.support.cluster import until


def cluster():
    return ours.warm_cluster("benchmarks.limited")


def redis_seconds(c):
    info = c.redis.info("cpu")
    return info["used_cpu_sys"] + info["used_cpu_user"]


def pace(n=400):
    with cluster() as c:
        asked = time.time()
        run = c.client.start("paced", [0] * n)
        began = sorted(run.result(ours.PATIENCE))
        seconds, least = time.time() - asked, (n - 1) // limited.RATE
        views = c.client._deployment_.views
        items = views.children(run.id, views.children(run.id)[0].id, limit=n)
        window = min(late - early for early, late in zip(began, began[limited.RATE :], strict=False))
        print(
            f"{n} at {limited.RATE} a second: {sum(x.attempts for x in items)} attempts in {seconds:.2f} s, where the "
            f"rate demands {least} s. The closest {limited.RATE + 1} began {window:.3f} s apart."
        )


def waiting():
    print("| Waiting | Share of a core, idle | Calls a second | 300 runs, s | Redis CPU, s | Longest call, ms |")
    print("|---|---|---|---|---|---|")
    for label, flow, n, left in (
        ("Nothing", None, 0, 0),
        ("100,000 items", "rationed", 100_000, 99_999),
        ("10,000 keys", "keyed", 20_000, 10_000),
    ):
        with cluster() as c:
            c.redis.config_set("slowlog-log-slower-than", 1000)
            c.redis.config_set("slowlog-max-len", 10**6)
            if flow:
                c.client.start(flow, list(range(n)))
                until(lambda: sum(x.waiting + x.running for x in c.client.limits()) == left and is_calm(c), 1200)  # noqa: B023
            share, calls = idle.load(c.redis)
            before = redis_seconds(c)
            seconds = statistics.median(ours.measure(c, "runs", 300) for _ in range(3))
            cpu = (redis_seconds(c) - before) / 3
            longest = max((entry["duration"] for entry in c.redis.slowlog_get(10**6)), default=0) / 1000
            print(f"| {label} | {share:.2%} | {calls:.0f} | {seconds:.2f} | {cpu:.2f} | {longest:.0f} |", flush=True)


def is_calm(c):
    return not c.redis.exists(c.client._deployment_.store.keys.line + "orchestrator")


def cost(n=5000):
    with cluster() as c:
        for flow in ("items", "roomy_items", "async_items", "roomy_async_items"):
            label = f"{'async' if 'async' in flow else 'blocking'}, {'under a' if 'roomy' in flow else 'with no'} limit"
            before = redis_seconds(c)
            seconds = ours.measure(c, flow, n)
            print(f"{n} items, {label}: {seconds:.2f} s, and {redis_seconds(c) - before:.2f} s of Redis's CPU.")


def share():
    print("| Open batches | Items that ended during a run of six steps | With high priority |\n|---|---|---|")
    for count in (1, 10, 100):
        with cluster() as c:
            batches = [c.client.start("batch", [0] * (2000 // count + 100)) for _ in range(count)]
            until(lambda: all(batch.info().executions.done for batch in batches), 600)  # noqa: B023
            print(
                f"| {count} |", " | ".join(str(overtaken(c, batches, p)) for p in ("normal", "high")), "|", flush=True
            )


def overtaken(c, batches, priority):
    """By Redis's clock, so that the time to look does not count."""
    run, views = c.client.start("six_steps", 0, priority=priority), c.client._deployment_.views
    info = run.wait(ours.PATIENCE)
    items = (x for batch in batches for x in views.children(batch.id, views.children(batch.id)[0].id, limit=2100))
    return sum(bool(x.ended_at) and info.started_at <= x.ended_at <= info.ended_at for x in items)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("pace", "waiting", "cost", "share"):
        {"pace": pace, "waiting": waiting, "cost": cost, "share": share}[name]()
