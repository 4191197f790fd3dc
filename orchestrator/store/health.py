"""What is wrong with a deployment, and the remedy. `orchestrator doctor` shows all; workers log what can lose runs."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from redis import RedisError, ResponseError

from orchestrator.settings import Settings
from orchestrator.store import gauges, permissions, queries
from orchestrator.store.connection import ForbiddenError, Store
from orchestrator.store.primary import Sentinels
from orchestrator.store.protocol import commands

_LAG_SECONDS = 5
_SAFE_DOWN_AFTER_MS = 5000  # A sentinel compares replicas by figures up to this old.
_NAMES_SHOWN = 3


@dataclasses.dataclass(frozen=True)
class Finding:
    """A problem loses or stops runs as things stand. A warning may, if something else goes wrong too."""

    level: Literal["ok", "unknown", "warning", "problem"]
    text: str
    remedy: str = ""


Check = Callable[[Store, Settings], Iterable[Finding]]


def connection(store: Store) -> Finding:
    """Raises what any other command would, unless that is for want of a permission."""
    with contextlib.suppress(ForbiddenError):
        store.call(commands.Read(run="", id=""))
    place, primary = store.address.shown, store.finder and store.finder.known
    within = f", in the namespace {store.namespace}" if store.namespace else ""
    return Finding("ok", f"{place}{f', now at {primary[0]}:{primary[1]}' if primary else ''}{within}.")


def _without_info(what: str) -> Finding:
    return Finding("unknown", "This user may not run INFO.", f"Allow +info, or see for yourself that {what}.")


def persistence(store: Store, _: Settings) -> Iterator[Finding]:
    if not (info := queries.info(store, "persistence")):
        yield _without_info("appendonly is yes and appendfsync is always")
    elif not info.get("aof_enabled"):
        yield Finding("problem", "Redis keeps no append-only file, so a restart can lose runs.", "Set appendonly yes.")
    elif info.get("aof_last_write_status", "ok") != "ok":
        yield Finding("problem", "Redis cannot write its append-only file.", "Make room on its disk, and see its log.")
    elif (sync := _configured(store, "appendfsync")) is None:
        text = "Redis keeps an append-only file, but does not tell how often it syncs that."
        yield Finding("unknown", text, "Allow +config|get, or see for yourself that appendfsync is always.")
    elif sync != "always":
        text = f"Redis has appendfsync {sync}, so a crash can lose the last writes that it acknowledged."
        yield Finding("warning", text, "Set appendfsync always.")
    else:
        yield Finding("ok", "Redis syncs each write to disk before it replies.")


def _configured(store: Store, name: str) -> str | None:
    """Hosted servers forbid CONFIG."""
    with store.guard() as redis:
        try:
            return redis.config_get(name).get(name)  # type: ignore[no-any-return]
        except ResponseError:
            return None


def eviction(store: Store, _: Settings) -> Iterator[Finding]:
    info = queries.info(store, "memory")
    limit, policy = info.get("maxmemory"), info.get("maxmemory_policy", "")
    if not info:
        yield _without_info("maxmemory-policy is noeviction")
    elif limit and policy.startswith("allkeys"):
        text = "Redis evicts keys when it is full, which can lose runs."
        yield Finding("problem", text, "Set maxmemory-policy noeviction.")
    elif limit and info["used_memory"] > 0.9 * limit:
        text = f"Redis uses {info['used_memory'] / limit:.0%} of its maxmemory, past which it takes no new work."
        level: Any = "problem" if info["used_memory"] >= limit else "warning"
        yield Finding(level, text, "Raise maxmemory, or lower ORCHESTRATOR_RETENTION_SECONDS.")
    else:
        yield Finding("ok", "Redis evicts no run.")


def replicas(store: Store, settings: Settings) -> Iterator[Finding]:
    if not (info := queries.info(store, "replication")):
        yield _without_info("ORCHESTRATOR_REPLICAS is set if Redis has replicas")
        return
    with store.guard() as redis:
        wanted = max(settings.replicas, int(redis.hget(store.keys.config, "replicas") or 0))
    links = [link for name, link in info.items() if name.startswith("slave") and isinstance(link, dict)]
    found = sum(link["state"] == "online" and link["lag"] <= _LAG_SECONDS for link in links)
    counts = f"Replicas in step: {found} of {len(links)}. ORCHESTRATOR_REPLICAS is {wanted}."
    if info["role"] != "master":
        remedy = "Point ORCHESTRATOR_REDIS_URL at the primary, or at its sentinels with redis+sentinel://."
        yield Finding("problem", "This server is a replica, and takes no write.", remedy)
    elif found < wanted:
        remedy = "Bring the replicas back, or restart the workers with a lower value."
        yield Finding("problem", f"{counts} So nothing is acknowledged, and no node begins.", remedy)
    elif info.get("min_slaves_good_slaves") == 0:
        text = "Redis has fewer replicas than its min-replicas-to-write, and takes no write."
        yield Finding("problem", text, "Bring the replicas back.")
    elif links and not wanted:
        text = (
            "Redis has replicas, and ORCHESTRATOR_REPLICAS is not set. A failover can forget a start, an answer or a "
            "cancel that was acknowledged, even after its payment."
        )
        yield Finding("warning", text, "Set ORCHESTRATOR_REPLICAS=1 for every worker.")
    else:
        yield Finding("ok", counts if links else "Redis has no replica, so nothing can fail over.")
    if isinstance(store.finder, Sentinels):
        yield from _sentinels(store.finder, some_may_lack_writes=0 < wanted < len(links))


def _sentinels(finder: Sentinels, some_may_lack_writes: bool) -> Iterator[Finding]:
    views, name = [], finder.address.name
    for host in finder.address.hosts:
        try:
            views.append((finder.client(host).sentinel_master(name), finder.client(host).sentinel_slaves(name)))
        except RedisError as error:
            text = f"The sentinel at {host[0]}:{host[1]} cannot be asked: {str(error).rstrip('.')}."
            yield Finding("warning", text, "Start it, or correct ORCHESTRATOR_REDIS_URL.")
    if any(about["num-other-sentinels"] < 2 for about, _ in views):
        yield Finding(
            "warning", "There are fewer than three sentinels, so losing one prevents a failover.", "Add more."
        )
    if not some_may_lack_writes:
        return
    if any(about["down-after-milliseconds"] < _SAFE_DOWN_AFTER_MS for about, _ in views):
        text = "The sentinels may fail over before they know which replica is ahead, and lose what was acknowledged."
        yield Finding("warning", text, f"Set down-after-milliseconds to {_SAFE_DOWN_AFTER_MS} or more.")
    if len({replica["slave-priority"] for _, known in views for replica in known}) > 1:
        text = "The replicas differ in priority, so one that lacks an acknowledged change may be promoted."
        yield Finding("warning", text, "Give all the same replica-priority, or have ORCHESTRATOR_REPLICAS count all.")


def access(store: Store, _: Settings) -> Iterator[Finding]:
    user = store.address.options.get("username", "default")
    remedy = f"In redis-cli, on every server: ACL SETUSER {user} {' '.join(permissions.needed(store))}"
    try:
        lacking = permissions.lacking(store)
    except ForbiddenError:
        yield Finding("problem", "The Redis user may run no script on this deployment's keys.", remedy)
        return
    if lacking:
        yield Finding("problem", f"The Redis user lacks {' '.join(lacking)}.", remedy)
    else:
        yield Finding("ok", "The Redis user may do all that is needed.")


def workers(store: Store, _: Settings) -> Iterator[Finding]:
    if not (live := queries.workers(store)):
        yield Finding("problem", "No worker is running.", "Start one with `orchestrator worker`.")
        return
    findings = []
    if first := [about["name"] for about in live if "version" not in about]:
        text = f"Workers of the first release wait for no replica, and hold newer features back: {_some(first)}."
        findings.append(Finding("warning", text, "Upgrade and restart them."))
    told = {
        about["name"]: {"orchestrator's version": about["version"]} | about.get("settings", {})
        for about in live
        if "version" in about
    }
    for subject in sorted({subject for values in told.values() for subject in values}):
        holders = collections.defaultdict(list)
        for name, values in sorted(told.items()):
            holders[values.get(subject, "the default")].append(name)
        if len(holders) > 1:
            sides = "; ".join(f"{value} on {_some(names)}" for value, names in holders.items())
            findings.append(Finding("warning", f"Workers differ in {subject}: {sides}.", "Restart them with the same."))
    code = collections.defaultdict(set)
    for about in live:
        for queue in about["queues"] if "code" in about else ():
            code[queue].add(about["code"])
    if differing := sorted(queue for queue, versions in code.items() if len(versions) > 1):
        text = f"The workers of a queue run different versions of the flows: {_some(differing)}."
        findings.append(Finding("warning", text, "Unless a deployment is under way, restart the older ones."))
    yield from findings or [Finding("ok", f"Workers: {len(live)}, alike in version, flows and settings.")]


def queues(store: Store, _: Settings) -> Iterator[Finding]:
    unserved = {name: load for name, load in gauges.read(store).queues.items() if load.backlog and not load.slots}
    for name, load in unserved.items():
        text = f"No worker serves the queue {name}, where executions wait: {load.backlog:,}."
        yield Finding("problem", text, f"Start one with `orchestrator worker --queues {name}`.")
    if not unserved:
        yield Finding("ok", "Every queue that has work has a worker.")


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def risks(store: Store, settings: Settings) -> list[str]:
    """What a worker logs when it starts."""
    found = [finding for check in (persistence, eviction, replicas) for finding in check(store, settings)]
    return [f"{finding.text} {finding.remedy}" for finding in found if finding.level in ("warning", "problem")]
