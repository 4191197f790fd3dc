"""Starting and changing a run, and answering. Each is one script, which store/repeats.py makes safe to send again."""

import datetime as dt
import json
import uuid
from collections.abc import Iterable
from typing import Any

from orchestrator.client.models import Request
from orchestrator.client.views import no_such_request, no_such_run
from orchestrator.errors import (
    ConflictError,
    InvalidAnswerError,
    LimitError,
    NotAllowedError,
    NotFoundError,
    WorkflowDataError,
)
from orchestrator.settings import Settings, check_value_size
from orchestrator.store import archiving, queries, shedding
from orchestrator.store.access import person
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.store.protocol.limiting import PRIORITIES
from orchestrator.store.protocol.records import RunRecord
from orchestrator.store.protocol.statuses import ENDED
from orchestrator.values.codec import fingerprint, pack
from orchestrator.values.digest import digest, dumps
from orchestrator.values.durations import instant
from orchestrator.values.labels import checked_labels
from orchestrator.values.names import check_name, did_you_mean
from orchestrator.values.sensitive import json_data


class ScheduleChangedError(ConflictError):
    """The schedule that a start was for has been changed, or moved on, since it was read."""


def start(
    store: Store,
    settings: Settings,
    flow: str,
    input: Any,
    run_id: str,
    state: dict[str, Any] | None = None,
    session_id: str | None = None,
    user_id: str | None = None,
    by: str | None = None,
    labels: dict[str, str] | None = None,
    at: dt.datetime | None = None,
    firing: commands.Firing | None = None,
    priority: str = "normal",
    via: str | None = None,
    barred: Iterable[str | None] = (),
) -> bool:
    """False if the same run was there already. `exclude_starter` bars `by`, and the people in `barred`."""
    if not isinstance(priority, str) or priority not in PRIORITIES:
        raise WorkflowDataError(f"priority must be high, normal or low, not {priority!r:.60}.")
    for value, what in (
        (flow or "", "The flow"),
        (run_id, "run_id"),
        (session_id, "session_id"),
        (user_id, "user_id"),
        (by, "by"),
    ):
        check_name(value, what)
    packed = pack(input, "The run's input", foreign=True)
    check_value_size(settings, len(packed.text), "The run's input")
    if not isinstance(state or {}, dict) or not all(
        isinstance(name, str) and name.isprintable() for name in state or ()
    ):
        raise WorkflowDataError("state must be a dict whose keys are printable text.")
    writes = {name: pack(value, f"The state key {name!r}", foreign=True).text for name, value in (state or {}).items()}
    if sum(len(name) + len(text) for name, text in writes.items()) > settings.max_state_bytes:
        raise LimitError(
            f"The state is past the limit of {settings.max_state_bytes:,} bytes. Pass large data as input or keep it "
            "in an artifact, or raise ORCHESTRATOR_MAX_STATE_BYTES."
        )
    key, spec = queries.run_key(run_id), dumps({"node": {"flow": flow}})
    session = f"s{digest(session_id)}" if session_id else f"r{key}"
    starter, *others = list(dict.fromkeys(filter(None, map(person, [*barred, by or user_id])))) or [""]
    reply = store.call(commands.Start(
        key=key, id=run_id, flow=flow, nonce=uuid.uuid4().hex, digest=fingerprint(input), input=commands.FIRST_BLOB,
        spec=spec, spec_id=digest(spec), state=writes or None, session=session, session_id=session_id, user_id=user_id,
        user=queries.user_scope(flow, user_id) if user_id else session, by=by or user_id,
        starter=starter or None, via=via, labels=checked_labels(labels) or None,
        at=None if at is None else instant(at, "at"), firing=firing,
        priority=None if priority == "normal" else priority, other_starters=others or None,
    ), [packed.text])[0]  # fmt: skip
    match reply.get("refused"):
        case "taken":
            other = "another input" if reply["detail"] == flow else f"the flow {reply['detail']}"
            raise ConflictError(f"The run id {run_id!r} is in use with {other}. Choose another id.")
        case "used":
            raise ConflictError(
                f"The run id {run_id!r} was used by a run that is archived or erased. Choose another id."
            )
        case "sensitive":
            raise WorkflowDataError(
                f"{reply['detail']} is a sensitive field, and labels are not masked. Label the run with an id instead."
            )
        case "unknown":
            raise unknown_flow(flow, list(queries.flows(store)))
        case "changed":
            raise ScheduleChangedError
        case "overlap":
            raise ConflictError(f"The schedule's run {reply['detail']!r} is still open, and overlap is 'skip'.")
        case "problem":
            raise ConflictError(f"{reply['detail']}, and restart the workers.")
    return bool(reply["created"])


def starters(run: RunRecord) -> list[str]:
    """Whom `exclude_starter` bars. A run that follows from this one bars them too."""
    return [run["starter"], *run.get("other_starters", ())] if "starter" in run else []


def unknown_flow(flow: str, known: list[str]) -> NotFoundError:
    hint = did_you_mean(flow, known) or f"The flows are: {', '.join(known[:20])}."
    return NotFoundError(f"No worker has a flow named {flow!r}. {hint} Workers load a new flow when they restart.")


def answer(
    store: Store,
    settings: Settings,
    request_id: str | Request,
    value: Any,
    by: str | None,
    opened_at: dt.datetime | None = None,
    via: str | None = None,
) -> None:
    """A request that is asked again keeps its id. `opened_at` says which asking the person saw."""
    from orchestrator.values.schema import conform, masked  # jsonschema would slow every command's start.

    check_name(by, "by")
    if isinstance(request_id, Request):
        opened_at, request_id = opened_at or request_id.opened_at, request_id.id
    if opened_at is not None and not (isinstance(opened_at, dt.datetime) and opened_at.tzinfo):
        raise WorkflowDataError(f"opened_at must be the request's own, a datetime with a zone, not {opened_at!r:.60}.")
    found = queries.requests(store, [request_id]) if isinstance(request_id, str) else []
    if not found:
        raise no_such_request(request_id)
    _, request, _ = found[0]
    reopened = ConflictError(f"Request {request_id} was opened again meanwhile. Read it, and answer again.")
    if opened_at and round(opened_at.timestamp() * 1000) != request["opened"]:
        raise reopened
    schema = json.loads(request["body"])["schema"]
    try:
        value = json_data(value)
        check_value_size(settings, len(json.dumps(value, allow_nan=False)), "The answer")
    except (ValueError, RecursionError) as error:
        raise InvalidAnswerError(f"The answer must be JSON data: {error}", {"": "must be JSON data"}) from None
    try:
        value = conform(schema, value)
    except InvalidAnswerError:
        if request["status"] == "open":
            raise
    who = person(by)
    reply = store.call(commands.Answer(
        run=request_id.partition("-")[0], id=request_id, order=request["order"] if request["status"] == "open" else 0,
        by=by, via=via, who=who, answer=json.dumps(value, sort_keys=True), shown=dumps(masked(schema, value)),
        person=_linked(request.get("separate"), by),
    ))[0]  # fmt: skip
    match reply.get("refused"):
        case "unknown":
            raise NotFoundError(f"The run of request {request_id} has expired.")
        case "answered":
            raise ConflictError(
                f"Request {request_id} was already answered by {reply.get('detail', 'someone')}. That answer stands."
            )
        case "closed":
            why = f"its run is {reply['detail']}" if reply["detail"] in ENDED else "the flow no longer needs it"
            raise ConflictError(f"Request {request_id} is closed: {why}. Nothing was changed.")
        case "late":
            raise ConflictError(f"Request {request_id} passed its deadline. Nothing was changed.")
        case "changed":
            raise reopened
        case "anonymous":
            raise NotAllowedError(f"Request {request_id} needs to know who answers. Give your name with `by`.")
        case "starter":
            raise NotAllowedError(f"{by} started this run, so somebody else has to answer request {request_id}.")
        case "separate":
            raise NotAllowedError(f"{by} has answered a linked request, so somebody else has to answer {request_id}.")


def _linked(separate: str | None, by: str | None) -> str:
    return digest(separate or "", person(by) or "")


def barred(store: Store, requests: Iterable[Request], by: str) -> dict[str, str]:
    """By id, why `answer` would refuse this person, who answers these open requests in turn."""
    ruled = [request for request in requests if request.separate or request.exclude_starter]
    places = [(request.id.partition("-")[0], f"p{_linked(request.separate, by)}") for request in ruled]
    reasons, taken = {}, set()
    for request, place, (run, held) in zip(ruled, places, queries.with_runs(store, places), strict=True):
        if request.exclude_starter and person(by) in starters(run):
            reasons[request.id] = "You started this run, so somebody else has to answer."
        elif request.separate and held:
            reasons[request.id] = "You have answered a linked request, so somebody else has to answer this one."
        elif request.separate and place in taken:
            reasons[request.id] = "It is linked to another of these, so somebody else has to answer it."
        taken.add(place)
    return reasons


def cancel(store: Store, run_id: str, by: str | None, undo: bool = False) -> None:
    command = commands.Cancel(run=queries.run_key(run_id), by=by, undo=bool(undo))
    _change(store, command, run_id, "Only an open run can be cancelled.")
    shedding.shed_if_full(store, queries.run_key(run_id))


def retry(store: Store, run_id: str, by: str | None, nonce: str | None = None) -> None:
    """A second call with the same `nonce` does nothing."""
    command = commands.Retry(run=queries.run_key(run_id), by=by, nonce=nonce or uuid.uuid4().hex)
    _change(store, command, run_id, "Only a failed or stuck run can be retried.")


def pause(store: Store, run_id: str, paused: bool, by: str | None) -> None:
    if paused and (old := [about["name"] for about in queries.workers(store) if "version" not in about]):
        raise ConflictError(
            f"The worker {old[0]} is of a release that cannot pause, and would go on with the run. Nothing was "
            "changed. Stop that worker first, or pause a limit."
        )
    command = commands.Pause(run=queries.run_key(run_id), paused=paused, by=by)
    _change(store, command, run_id, "Only an open run can be paused.")


def _change(store: Store, command: commands.Cancel | commands.Retry | commands.Pause, run_id: str, rule: str) -> None:
    check_name(command.by, "by")
    reply = store.call(command)[0]
    if reply.get("refused") == "unknown":
        if archiving.is_used(store, command.run):
            raise ConflictError(f"The run {run_id!r} has ended and left Redis for the archive, where it cannot change.")
        raise no_such_run(run_id)
    if reply.get("refused") == "undone":
        raise ConflictError(f"A retry of the run {run_id!r} would build on steps that were undone. Start a new run.")
    if "refused" in reply:
        raise ConflictError(f"The run {run_id!r} is {reply['detail']}. {rule}")
