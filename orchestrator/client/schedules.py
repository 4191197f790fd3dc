"""Schedules: changing them, reading them, and starting the runs that are due."""

import contextlib
import logging
import time
import uuid
from typing import Any

from orchestrator.client import actions
from orchestrator.client.models import Schedule
from orchestrator.client.timing import Timing
from orchestrator.client.views import UnknownIdError, Views, moment
from orchestrator.errors import NotFoundError, OrchestratorError, UnavailableError, WorkflowDataError
from orchestrator.settings import Settings, check_value_size
from orchestrator.store import queries
from orchestrator.store import schedules as stored
from orchestrator.store.connection import NewerFormatError, Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.records import ScheduleRecord
from orchestrator.values.codec import Packed, fingerprint, pack
from orchestrator.values.digest import dumps
from orchestrator.values.names import check_name, did_you_mean

logger = logging.getLogger("orchestrator")

WATCH_SECONDS = 1
_LONGEST_NAME = 150  # A run's id is the name and a time.
_AT_ONCE = 50


def put(
    store: Store, settings: Settings, name: str, flow: str, input: Any, timing: Timing, overlap: str, paused: bool,
    by: str | None,
) -> None:  # fmt: skip
    for value, what in ((name or "", "The schedule's name"), (flow or "", "The flow"), (by, "by")):
        check_name(value, what)
    if len(name) > _LONGEST_NAME:
        raise WorkflowDataError(f"The schedule's name must have at most {_LONGEST_NAME} characters.")
    if overlap not in ("skip", "allow"):
        raise WorkflowDataError(f"overlap must be 'skip' or 'allow', not {overlap!r:.60}.")
    packed = pack(input, "The schedule's input", foreign=True)
    check_value_size(settings, len(packed.text), "The schedule's input")
    when = {"cron": timing.cron, "timezone": timing.timezone} if timing.cron else {"every": _every(timing)}
    reply = store.call(commands.SetSchedule(
        name=name, flow=flow, input=commands.FIRST_BLOB, digest=fingerprint(input), timing=timing.dump(),
        overlap=overlap, next=None if paused else timing.first(queries.now_ms(store)), by=by,
        detail=dumps({"subject": name, "starts": flow, **when, "overlap": overlap, "paused": bool(paused)}),
    ), [packed.text])[0]  # fmt: skip
    if "refused" in reply:
        raise actions.unknown_flow(flow, list(queries.flows(store)))


def pause(store: Store, name: str, paused: bool, by: str | None) -> None:
    """Times that pass while it is paused start nothing."""
    check_name(by, "by")
    while True:
        record, _ = _read(store, name)
        due = None if paused else Timing.load(record["timing"]).first(queries.now_ms(store))
        if not store.call(commands.PauseSchedule(name=name, revision=record["revision"], next=due, by=by))[0]:
            return


def delete(store: Store, name: str, by: str | None) -> None:
    check_name(by, "by")
    _read(store, name)
    store.call(commands.DeleteSchedule(name=name, by=by))


def triggered_id(name: str, nonce: str = "") -> str:
    return f"{name}@{nonce or uuid.uuid4().hex[:12]}"


def trigger(store: Store, settings: Settings, name: str, run_id: str, by: str | None) -> None:
    """Start its run now, paused or not. Its times stay as they are."""
    while True:
        record, input = _read(store, name)
        firing: commands.Firing = {"name": name, "revision": record["revision"]}
        with contextlib.suppress(actions.ScheduleChangedError):
            actions.start(
                store, settings, record["flow"], Packed(input), run_id, by=by, firing=firing, barred=[record.get("by")]
            )
            return


def watch(store: Store, settings: Settings) -> bool:
    """The duty. It looks only every `WATCH_SECONDS`, and stays awake for a time that is due before its next look."""
    if not stored.soonest(store, 1):
        return False
    if start_due(store, settings):
        return True
    for due in stored.soonest(store, 1).values():
        if 0 < (seconds := (due - queries.now_ms(store)) / 1000) <= WATCH_SECONDS:
            time.sleep(seconds)
            return True
    return False


def start_due(store: Store, settings: Settings) -> bool:
    """One bounded round, which is safe beside another. Gives whether more may be due."""
    soonest = stored.soonest(store, _AT_ONCE)
    now = queries.now_ms(store) if soonest else 0
    started = 0
    for name in (name for name, due in soonest.items() if due <= now):
        try:
            for record, input in stored.read(store, [name]):
                _start(store, settings, record, input, now)
        except (UnavailableError, NewerFormatError):
            raise
        except Exception as error:  # As when this machine lacks its time zone. The others go on.
            logger.error("The schedule %r is due, and could not be read: %r. Set it again.", name, error)
        else:
            started += 1
    return started == _AT_ONCE


def _start(store: Store, settings: Settings, record: ScheduleRecord, input: str, now: int) -> None:
    if record.get("next", now + 1) > now:
        return
    timing = Timing.load(record["timing"])
    due = timing.latest(record["next"], now)
    firing: commands.Firing = {
        "name": record["name"], "revision": record["revision"], "was": record["next"], "next": timing.after(due),
    }  # fmt: skip
    when = moment(due).isoformat(timespec="milliseconds" if due % 1000 else "seconds").replace("+00:00", "Z")
    run_id = f"{record['name']}@{when}"
    try:
        if actions.start(store, settings, record["flow"], Packed(input), run_id, by=record.get("by"), firing=firing):
            return
        reason = f"The run {run_id!r} was there already."
    except actions.ScheduleChangedError:
        return
    except (UnavailableError, NewerFormatError):
        raise
    except OrchestratorError as error:
        reason = str(error)
    if not store.call(commands.SkipSchedule(firing=firing, reason=f"No run began for {when}. {reason}"))[0]:
        logger.warning("The schedule %r started no run for %s. %s", record["name"], when, reason)


def _read(store: Store, name: str) -> tuple[ScheduleRecord, str]:
    check_name(name or "", "The schedule's name")
    for found in stored.read(store, [name]):
        return found
    hint = did_you_mean(name, stored.names(store)) or "`orchestrator schedules` lists them."
    raise NotFoundError(f"There is no schedule {name!r}. {hint}")


def one(views: Views, name: str) -> Schedule:
    return _view(views, *_read(views.store, name))


def listed(views: Views, offset: int = 0, limit: int | None = None) -> list[Schedule]:
    """By name."""
    names = stored.names(views.store)[offset:][:limit]
    pages = (stored.read(views.store, names[start : start + _AT_ONCE]) for start in range(0, len(names), _AT_ONCE))
    return [_view(views, *found) for page in pages for found in page]


def _view(views: Views, record: ScheduleRecord, input: str) -> Schedule:
    timing, latest = Timing.load(record["timing"]), None
    if "latest_id" in record:
        with contextlib.suppress(UnknownIdError):
            latest = views.summary(record["latest_id"])
    return Schedule(
        name=record["name"], flow=record["flow"], input=views.plain(input), cron=timing.cron, every=_every(timing),
        timezone=timing.timezone, overlap=record["overlap"], paused="next" not in record,
        next_at=moment(record.get("next")), set_by=record.get("by"), latest_run=latest,
        problem=record.get("problem"),
    )  # fmt: skip


def _every(timing: Timing) -> float | None:
    return timing.every_ms and timing.every_ms / 1000
