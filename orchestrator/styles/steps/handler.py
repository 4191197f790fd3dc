"""What `Workflow.run` gives."""

import asyncio
import datetime as dt
import functools
import time
from collections.abc import AsyncIterator, Coroutine, Generator
from typing import Any, Self

from orchestrator.client.client import Run
from orchestrator.client.models import Request
from orchestrator.errors import ConflictError, NodeTimeoutError, WorkflowDataError
from orchestrator.store import queries
from orchestrator.store.protocol import keys
from orchestrator.styles.flow import Flow
from orchestrator.styles.messages import from_message
from orchestrator.styles.remote import Asked, Remote
from orchestrator.styles.steps.errors import WorkflowCancelledByUser, WorkflowRuntimeError
from orchestrator.styles.steps.events import (
    Event,
    InputRequiredEvent,
    StopEvent,
    WorkflowCancelledEvent,
    WorkflowFailedEvent,
    WorkflowTimedOutEvent,
)
from orchestrator.values.failures import Failure
from orchestrator.values.sensitive import json_data

_SET_ASIDE_BY = "cancel_run"


class RunContext:
    """`handler.ctx`: answers a run's questions, and names the run so that another process can."""

    def __init__(self, remote: Remote) -> None:
        self._remote_ = remote
        self._owed_: dict[str, Event | None] = {}
        """The requests that were shown or saved and not answered here. An answer is meant for one of these."""
        self._since_: str | None = None
        """Where the run's log stood when a restored context was saved."""
        self._used: set[str] = set()
        self._saved_ = False
        """Whether `to_dict` was called, and no answer has been sent since."""

    @classmethod
    def _restore_(cls, flow_class: type[Flow], data: dict[str, Any]) -> Self:
        if not isinstance(data, dict) or not isinstance(data.get("run_id"), str):
            raise WorkflowDataError("Context.from_dict takes what handler.ctx.to_dict() gave.")
        ctx = cls(Remote.attach(flow_class, data["run_id"]))
        ctx._owed_, ctx._since_ = dict.fromkeys(data.get("requests", ())), data.get("cursor") or "0-0"
        return ctx

    def _take_up_(self) -> None:
        """Resume a run that `cancel_run` set aside. One that somebody else has paused stays so."""
        remote, cursor = self._remote_, None
        while remote.record()[0].get("paused"):
            page = remote.deployment.patiently(functools.partial(remote.deployment.views.audit, remote.id, cursor))
            pause, cursor = next((entry for entry in page.items if entry.action == "pause"), None), page.next
            if pause and pause.by == _SET_ASIDE_BY:
                return Run(remote.client, remote.id).resume()
            if pause or cursor is None:
                return remote.tell(f"The run {remote.id} is paused. `orchestrator resume {remote.id}` lets it go on.")

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data. It names the run and its open questions, and holds none of its state."""
        remote = self._remote_
        cursor, self._saved_ = remote.cursor(), True
        requests = list(self._owed_) or [request.id for request in remote.client.requests(remote.id)]
        return {"run_id": remote.id, "requests": requests, "cursor": cursor}

    def send_event(
        self, event: Event, step: str | None = None, *, to: Event | None = None, by: str | None = None
    ) -> None:
        """Answer one question, and return once that is stored. If it is not asked yet, wait while the run works.

        Where several fit, choose by the `step` that asks, or by passing the streamed event as `to`.
        """
        remote, value = self._remote_, json_data(event)

        def fitting(asked: list[Asked]) -> list[Request]:
            return [each.request for each in asked if _fits(each, type(event).__name__, value, step)]

        owed = [id for id, shown in self._owed_.items() if to is None or shown is to]
        found = fitting(remote.asked([remote.request(id) for id in owed]))
        while not found:
            status, requests = remote.look()
            found = fitting(remote.asked(requests)) if to is None else []
            if self._since_ and to is None:
                # A saved context may be resumed twice. Its answer must then meet the same question, not the next.
                later = [remote.request(id) for id in remote.opened_since(self._since_) if id not in self._used]
                settled = fitting(remote.asked([each for each in later if each.status == "answered"]))
                found = settled[:1] or found
            if not found and (status != "running" or to is not None):
                raise ConflictError(
                    f"The run {remote.id} is {status}, and has no open question that this {type(event).__name__} "
                    "answers. Nothing was changed."
                )
            time.sleep(0 if found else 0.05)
        if len(found) > 1:
            raise ConflictError(
                f"This {type(event).__name__} fits {len(found)} questions of the run {remote.id}. "
                "Say which with to=, or give each wait_for_event its own requirements. Nothing was changed."
            )
        remote.client.answer(found[0], value, by)
        self._owed_.pop(found[0].id, None)
        self._saved_ = False
        self._used.add(found[0].id)


def _fits(asked: Asked, kind: str, value: dict[str, Any], step: str | None) -> bool:
    fields = (asked.request.response_schema or {}).get("properties", {})
    return (
        asked.label.get("answer", kind) == kind
        and step in (None, asked.request.node.rpartition("/")[2].partition("@")[0])
        and all(value.get(name) == field["const"] for name, field in fields.items() if asked.label and "const" in field)
    )


def _last_event(remote: Remote, error: Exception) -> Event | None:
    if isinstance(error, WorkflowCancelledByUser):
        return WorkflowCancelledEvent()
    run, result = remote.record()
    if run["status"] != "failed" or not result:
        return None
    if not isinstance(error, NodeTimeoutError) or error.node_name != run["flow"]:
        names = [part.partition("@")[0] for part in Failure.load(result).node.split("/")]
        return WorkflowFailedEvent(step_name=next((n for n in names if n != run["flow"]), ""), exception=error)
    store, key = remote.deployment.store, queries.run_key(remote.id)
    ((timed, record),) = queries.children(store, key, keys.ROOT, 0, 1)
    latest = queries.children(store, key, timed, max(record.get("children", 0) - 1000, 0), 1000)
    active = {each["name"] for _, each in latest if each["status"] not in ("completed", "failed")}
    return WorkflowTimedOutEvent(timeout=error.timeout, active_steps=sorted(active))


class WorkflowHandler(Coroutine[Any, Any, Any]):
    """Await it for the result. The run goes on whether or not anybody does."""

    def __init__(self, source: RunContext | Coroutine[Any, Any, Any]) -> None:
        self._source = source if isinstance(source, RunContext) else asyncio.ensure_future(source)
        self._driven: dict[object, Generator[Any, None, Any]] = {}
        self._cursor: str | None = None
        self._set_aside = False
        self._shown: set[tuple[str, dt.datetime]] = set()

    @property
    def ctx(self) -> RunContext:
        if not isinstance(self._source, RunContext):
            raise WorkflowRuntimeError("Inside a node a workflow is a child, and can only be awaited.")
        return self._source

    @property
    def run_id(self) -> str:
        return self.ctx._remote_.id

    async def cancel_run(self, *, for_good: bool = False) -> None:
        """After `ctx.to_dict()` it only pauses the run, so that `Context.from_dict` can take it up again."""
        remote = self.ctx._remote_
        run = Run(remote.client, remote.id)
        if for_good or not self.ctx._saved_:
            return await asyncio.to_thread(run.cancel)
        await asyncio.to_thread(run.pause, by=_SET_ASIDE_BY)
        self._set_aside = True
        remote.tell(f"The run {remote.id} was saved, so it is only paused. To end it, use cancel_run(for_good=True).")

    async def _watch(self) -> AsyncIterator[list[Request]]:
        async for _, requests in self.ctx._remote_.watch():
            if self._set_aside:
                return
            yield requests

    async def stream_events(self) -> AsyncIterator[Event]:
        """What the steps write to the stream, each question as it opens, and last a `StopEvent`.

        A run that ends otherwise gives an event that says how, and then its error.
        """
        remote, owed = self.ctx._remote_, self.ctx._owed_
        async for requests in self._watch():
            for cursor, text in await asyncio.to_thread(lambda: list(remote.messages(self._cursor))):
                self._cursor = cursor
                if text is not None:
                    yield from_message(Event, text, remote.cls.__module__) or Event.model_validate({"message": text})
            fresh = [each for each in requests if (each.id, each.opened_at) not in self._shown]
            for asked in await asyncio.to_thread(remote.asked, fresh) if fresh else ():
                request, event = asked.request, asked.payload
                if not isinstance(event, Event):
                    event = InputRequiredEvent.model_validate({"prefix": request.message, "payload": event})
                for settled in owed.keys() - {each.id for each in requests}:
                    del owed[settled]
                owed[request.id] = event
                self._shown.add((request.id, request.opened_at))
                yield event
        try:
            result = await asyncio.to_thread(self._outcome)
        except Exception as error:
            if last := await asyncio.to_thread(_last_event, remote, error):
                yield last
            raise
        yield result if isinstance(result, StopEvent) else StopEvent(result)

    def _outcome(self) -> Any:
        remote = self.ctx._remote_
        if self._set_aside:
            raise WorkflowCancelledByUser(f"The run {remote.id!r} is set aside. Context.from_dict takes it up again.")
        if remote.record()[0]["status"] == "cancelled":
            raise WorkflowCancelledByUser(f"The run {remote.id!r} is cancelled.")
        return remote.result()

    async def _result(self) -> Any:
        if not isinstance(self._source, RunContext):
            return await self._source
        remote = self._source._remote_
        async for requests in self._watch():
            for request in requests:
                if request.id not in self._source._owed_:
                    remote.tell_of(request)
        return await asyncio.to_thread(self._outcome)

    def __await__(self) -> Generator[Any, None, Any]:
        return self._result().__await__()

    # It is a coroutine too, so that asyncio.run and create_task take it.

    def _advance(self, method: str, *arguments: Any) -> Any:
        driven = self._driven.pop(task := asyncio.current_task(), None) or self.__await__()
        awaited = getattr(driven, method)(*arguments)
        self._driven[task] = driven
        return awaited

    def send(self, value: Any) -> Any:
        return self._advance("send", value)

    def throw(self, *error: Any) -> Any:
        return self._advance("throw", *error)

    def close(self) -> None:
        self._driven.clear()
