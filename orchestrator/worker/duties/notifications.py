"""Tells people of new requests, through Apprise, at least once.

It follows the index of open requests, so opening one costs nothing more, and one that is settled in time is not told.
"""

import collections
import json
import logging
from collections.abc import Iterator
from urllib.parse import urlencode

from orchestrator.client.models import Request
from orchestrator.client.views import Views
from orchestrator.settings import Settings
from orchestrator.store import browsing, notified, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol.records import NotifiedRecord, RunRecord
from orchestrator.store.protocol.statuses import ENDED
from orchestrator.values.digest import digest

logger = logging.getLogger(__name__)

_QUIET_MS = 30_000  # A run that is still working is told of once it has asked nothing for so long,
_LONGEST_HOLD_MS = 600_000  # or at the latest after this.
_FIRST_DELAY_MS, _LONGEST_DELAY_MS = 5_000, 900_000
_READ = 5_000
_MOST_RUNS = 1_000
_LISTED = 10

New = list[tuple[str, int]]
"""One run's requests, oldest first: the id and the order of each."""


def notify(store: Store, settings: Settings) -> None:
    """At most one message for each address."""
    roles_of = collections.defaultdict(list)
    for role, urls in sorted(settings.notify.items()):
        for url in urls:
            roles_of[url.get_secret_value()].append(role)
    for address, roles in roles_of.items():
        _tell(store, settings, address, roles)


def _tell(store: Store, settings: Settings, url: str, roles: list[str]) -> None:
    name = digest(url)
    record = notified.read(store, name)
    after, told = record.get("after", 0), record.get("runs", {})
    new: dict[str, New] = collections.defaultdict(list)
    for id, order in _open_since(store, roles, after):
        if order > told.get(key := id.partition("-")[0], 0):
            new[key].append((id, order))
    if not new or (now := queries.now_ms(store)) < record.get("retry_at", 0):
        return
    due = {key: run for key in list(new)[:_MOST_RUNS] if (run := _due(store, key, new[key], now))}
    if not due:
        return
    waiting = [(run, new[key]) for key, run in due.items() if run["status"] not in ENDED]
    if waiting and (problem := _send(url, *_message(store, settings, waiting))):
        delay = min(record.get("delay", 0) * 2 or _FIRST_DELAY_MS, _LONGEST_DELAY_MS)
        logger.warning("Notifying %s failed: %s. The next attempt is in %d s.", ", ".join(roles), problem, delay / 1000)
        return notified.write(store, name, record | {"retry_at": now + delay, "delay": delay})
    told |= {key: new.pop(key)[-1][1] for key in due}
    after = min(held[0][1] for held in new.values()) - 1 if new else max(told.values())
    progress: NotifiedRecord = {"after": after, "runs": {key: order for key, order in told.items() if order > after}}
    notified.write(store, name, progress)


def _open_since(store: Store, roles: list[str], after: int) -> Iterator[tuple[str, int]]:
    indexes = ["all"] if "*" in roles else browsing.role_indexes(set(roles))
    while found := browsing.open_requests(store, indexes, after, _READ):
        yield from found.items()
        after = max(found.values())


def _due(store: Store, key: str, new: New, now: int) -> RunRecord | None:
    """The run, unless more requests are likely to follow."""
    run: RunRecord = json.loads(queries.fields(store, key, ["run"])[0] or '{"status": "cancelled"}')
    if run["status"] != "running":
        return run
    opened = [request["opened"] for _, request, _ in queries.requests(store, [new[0][0], new[-1][0]])]
    return run if opened and (now - opened[0] >= _LONGEST_HOLD_MS or now - opened[-1] >= _QUIET_MS) else None


def _message(store: Store, settings: Settings, waiting: list[tuple[RunRecord, New]]) -> tuple[str, str]:
    """The title and the text. They hold no payload."""
    ids = [id for _, new in waiting for id, _ in new]
    flows = ", ".join(sorted({run["flow"] for run, _ in waiting}))
    title = f"{len(ids):,} requests wait" if len(ids) > 1 else "A request waits"
    site = settings.public_url
    lines = [_line(request, site) for request in Views(store, masked=True).requests_by_id(ids[:_LISTED])]
    if len(ids) > _LISTED:
        lines.append(f"And {len(ids) - _LISTED:,} more.")
    if site and len(ids) > 1:
        query = f"?{urlencode({'run_id': waiting[0][0]['id']})}" if len(waiting) == 1 else ""
        lines.append(f"The inbox: {site}/inbox{query}")
    return f"{title} for a decision in {flows}", "\n\n".join(lines) or title


def _line(request: Request, site: str | None) -> str:
    text = " ".join(request.message.split())[:200].encode(errors="replace").decode() or "Input needed"
    again = " (asked again: the last answer was refused)" if request.reason else ""
    return f"{text}{again}\n" + (f"{site}/requests/{request.id}" if site else f"Request {request.id}")


def _send(url: str, title: str, text: str) -> str | None:
    """What went wrong, if anything. The address holds a credential, and is never logged."""
    try:
        import apprise
    except ImportError:
        return "Apprise is not installed. Add the extra `notify`"
    sender = apprise.Apprise()
    # It quotes an address that it cannot read, and below WARNING the messages too.
    theirs = logging.getLogger("apprise")
    theirs.setLevel(logging.CRITICAL)
    readable = sender.add(url)
    theirs.setLevel(logging.WARNING)
    if not readable:
        return "Apprise cannot read the address. Correct ORCHESTRATOR_NOTIFY"
    sent = sender.notify(text, title, body_format=apprise.NotifyFormat.TEXT)
    return None if sent else "the service did not take the message"
