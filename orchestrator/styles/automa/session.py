"""`arun` outside a node: follow the run, serve its handlers, and come back when it ends or waits for people."""

import asyncio
import functools
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.errors import ConflictError, NotFoundError, WorkflowDataError
from orchestrator.styles.automa.interaction import (
    Event,
    FeedbackSender,
    Interaction,
    InteractionException,
    InteractionFeedback,
    Snapshot,
)
from orchestrator.styles.messages import from_message
from orchestrator.styles.remote import Asked, Remote

Handler = Callable[..., Any]
"""Takes the event, and if it can, a `FeedbackSender`."""


def snapshot_of(run_id: str) -> Snapshot:
    return Snapshot(serialized_bytes=json.dumps({"run_id": run_id}).encode())


def run_in(snapshot: Snapshot) -> str:
    try:
        run_id = json.loads(snapshot.serialized_bytes)["run_id"]
    except (AttributeError, ValueError, TypeError, KeyError):
        run_id = None
    if not isinstance(run_id, str) or snapshot.serialization_version != "1":
        raise WorkflowDataError(
            "This is not a snapshot of ours. Pass Snapshot(serialized_bytes=..., serialization_version=...) "
            "with both as the InteractionException had them."
        )
    return run_id


def resume(cls: Any, run_id: str | None, answers: Sequence[InteractionFeedback]) -> tuple[Remote, str | None]:
    """Every id is checked before any answer is stored. Also gives where the run's log stood before them."""
    requests = [Remote(cls).request(answer.interaction_id) for answer in answers]
    remote = Remote.attach(cls, run_id or requests[0].run_id)
    for request in requests:
        if request.run_id != remote.id:
            raise NotFoundError(f"{request.id} is not an interaction of the run {remote.id}. Nothing was changed.")
    cursor = remote.cursor()
    for request, answer in zip(requests, answers, strict=True):
        remote.client.answer(request, answer.data, answer.by)
    return remote, cursor


async def follow(remote: Remote, handlers: dict[str | None, Handler], cursor: str | None) -> Any:
    known: dict[tuple[str, object], Asked] = {}
    serving: set[asyncio.Task[None]] = set()
    try:
        async for status, requests in remote.watch():
            cursor = await _deliver(remote, handlers, cursor) if handlers else None
            fresh = [each for each in requests if (each.id, each.opened_at) not in known]
            for asked in await asyncio.to_thread(remote.asked, fresh) if fresh else ():
                known[asked.request.id, asked.request.opened_at] = asked
                if not asked.label.get("connected"):
                    continue
                if handler := handlers.get(_event(asked).event_type) or handlers.get(None):
                    serving.add(asyncio.create_task(_serve(remote, asked, handler)))
                else:
                    remote.tell_of(asked.request)
            for task in [task for task in serving if task.done()]:
                serving.remove(task)
                task.result()
            waiting = [known[each.id, each.opened_at] for each in requests]
            if status == "waiting" and not any(asked.label.get("connected") for asked in waiting):
                interactions = [Interaction(interaction_id=a.request.id, event=_event(a)) for a in waiting]
                raise InteractionException(interactions, snapshot_of(remote.id))
    finally:
        for task in serving:
            task.cancel()
    return await asyncio.to_thread(remote.result)


async def _deliver(remote: Remote, handlers: dict[str | None, Handler], cursor: str | None) -> str | None:
    """What workers have posted goes to the handler for its type, and to the one for any type."""
    entries = await asyncio.to_thread(lambda: list(remote.messages(cursor)))
    for _, text in entries:
        if text and (event := from_message(Event, text, remote.cls.__module__)):
            for handler in filter(None, map(handlers.get, dict.fromkeys([event.event_type, None]))):
                await _call(handler, event, None)
    return entries[-1][0] if entries else cursor


async def _call(handler: Handler, event: Event, sender: FeedbackSender | None) -> None:
    """A plain handler gets a thread, since it may well block on a person."""
    try:
        inspect.signature(handler).bind(event, sender)
        call = functools.partial(handler, event, sender)
    except TypeError:
        call = functools.partial(handler, event)
    result = call() if inspect.iscoroutinefunction(handler) else await asyncio.to_thread(call)
    if inspect.isawaitable(result):
        await result


def _event(asked: Asked) -> Event:
    """A request of a child in another style comes with the type "request"."""
    if isinstance(asked.payload, Event):
        return asked.payload
    return Event(event_type="request", data={"message": asked.request.message, "payload": asked.payload})


async def _serve(remote: Remote, asked: Asked, handler: Handler) -> None:
    try:
        await _call(handler, _event(asked), FeedbackSender(functools.partial(remote.client.answer, asked.request)))
    except ConflictError as error:  # The deadline or another person came first, and the run goes on by that.
        remote.tell(str(error))
