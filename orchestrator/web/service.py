"""What the API and the pages both do, on behalf of a caller."""

import collections
import contextlib
import dataclasses
import datetime as dt
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from orchestrator.batchfiles.results import results_of
from orchestrator.client import actions, bulk
from orchestrator.client.batches import Batch, Batches
from orchestrator.client.models import Decision, Flow, Outcome, Page, Request, RunSummary
from orchestrator.client.records import Records
from orchestrator.errors import ArchiveUnavailableError, InvalidAnswerError, LimitError, NotFoundError
from orchestrator.settings import Settings
from orchestrator.store import browsing, queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol.keys import ROOT
from orchestrator.values.display import UNDECLARED, Display
from orchestrator.values.schema import conform
from orchestrator.web.oidc import Provider
from orchestrator.web.open_requests import OpenRequests
from orchestrator.web.roles import Caller

MOST_CHANGED = 1000
_FURTHER_READS = (250,) * 8
_TALLY_SECONDS = 0.04
_MOST_TALLIES = 10_000
_ROWS_CHECKED = 200
_VALUES_CHECKED = 20_000
# pydantic reads more than its schema admits here: a number as text, a time without its zone.
_LEFT_TO_THE_FLOW = ("must be of type string", "must be a valid", "must match")


@dataclasses.dataclass(frozen=True)
class RequestFilter:
    """`mine` keeps those that the caller has a role for, and `search` those with that text in their message."""

    run_id: str | None = None
    flow: str | None = None
    role: str | None = None
    search: str | None = None
    mine: bool = False


class Service:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings
        self.views = Records(store, settings, masked=True)
        self.open_requests, self._batches = OpenRequests(self.views), Batches(self.views)
        self.provider = Provider(settings) if settings.oidc_issuer else None
        self._bad: dict[tuple[str, dt.datetime | None], collections.Counter[str]] = {}

    def flow(self, name: str) -> Flow | None:
        return self.views.flow(name)

    def displays(self) -> dict[str, Display]:
        return {flow.name: flow.display for flow in self.views.flows()}

    def batch(self, run_id: str, flow: str) -> Batch | None:
        return self._batches.of(run_id, self.flow(flow))

    def bad_items(self, runs: Iterable[RunSummary]) -> dict[str, collections.Counter[str]]:
        """Of the completed ones, by id. Each output is read once, and those that would delay a page are left out."""
        deadline, displays, found = time.monotonic() + _TALLY_SECONDS, self.displays(), {}
        if len(self._bad) > _MOST_TALLIES:
            self._bad = {}
        for run in runs:
            bad = self._bad.get((run.id, run.ended_at))
            if bad is None and run.status == "completed" and time.monotonic() < deadline:
                with contextlib.suppress(NotFoundError, ArchiveUnavailableError):
                    record, (result,) = self.views.record(run.id, f"o{ROOT}")
                    output = self.views.outcome(record, result)[0]
                    bad = self._bad[run.id, run.ended_at] = results_of(output, displays.get(run.flow, UNDECLARED)).bad
            if bad is not None:
                found[run.id] = bad
        return found

    def typed_run_id(self, text: str) -> str:
        """Without the spaces that come with pasting, unless they are part of a run's id."""
        if text != text.strip():
            with contextlib.suppress(NotFoundError):
                return self.views.summary(text).id
        return text.strip()

    def check_input(self, flow: Flow, input: Any) -> None:
        """Refuses what plainly cannot run. The flow's own types have the last word, on the worker."""
        try:
            sample = _sample(input, iter(range(_VALUES_CHECKED)))
        except StopIteration:
            return
        lenient = (*_LEFT_TO_THE_FLOW, *(() if sample == input else ("must have a length of at least",)))
        try:
            conform(flow.input_schema, sample)
        except InvalidAnswerError as error:
            problems = {
                f"input.{path}".removesuffix("."): reason
                for path, reason in error.problems.items()
                if not any(words in reason for words in lenient)
            }
            if problems:
                listed = "; ".join(f"{path} {reason}" for path, reason in list(problems.items())[:5])
                raise InvalidAnswerError(f"The input does not fit {flow.name}: {listed}.", problems) from None

    def start(
        self,
        caller: Caller,
        flow: str,
        input: Any,
        run_id: str | None,
        labels: dict[str, str] | None = None,
        at: dt.datetime | None = None,
        priority: str = "normal",
    ) -> tuple[str, bool]:
        """The run's id, and whether it is new."""
        if input is not None and (known := self.flow(flow)):
            self.check_input(known, input)
        run_id = uuid.uuid4().hex if run_id is None else run_id
        try:
            return run_id, actions.start(
                self.store, self.settings, flow, input, run_id, by=caller.name, via=caller.via, labels=labels, at=at,
                priority=priority,
            )  # fmt: skip
        except NotFoundError as error:
            raise InvalidAnswerError(str(error), {"flow": "is not known to any worker"}) from None

    def change_each(self, caller: Caller, change: bulk.Change, run_ids: list[str]) -> list[Outcome]:
        if len(run_ids) > MOST_CHANGED:
            raise LimitError(f"{len(run_ids):,} runs are past the limit of {MOST_CHANGED:,}. Send them in parts.")
        act = actions.retry if change == "retry" else actions.cancel
        return list(bulk.apply(lambda run_id: act(self.store, run_id, caller.name), run_ids))

    def request(self, caller: Caller, request_id: str) -> Request:
        request = self.views.request(request_id)
        if not caller.may_read(request):
            caller.require(*request.roles or ["review"])
        return request

    def decision(self, caller: Caller, request_id: str) -> Decision:
        """The request with its answer, if it has one."""
        for _, found in self.views.decisions([request_id]):
            if caller.may_read(found):
                return found
        request = self.request(caller, request_id)
        return request if isinstance(request, Decision) else Decision(**dict(request), answer=None, settled_at=None)

    def answer(self, caller: Caller, request_id: str, value: Any, opened_at: dt.datetime | None = None) -> None:
        """With `opened_at`, only the question as it was asked then is answered."""
        self.answer_to(caller, self.views.request(request_id), value, opened_at)

    def answer_to(self, caller: Caller, request: Request, value: Any, opened_at: dt.datetime | None = None) -> None:
        caller.require(*request.roles or ["review"])
        # The roles just checked are those of this asking, and of no later one.
        actions.answer(self.store, self.settings, request, value, caller.name, opened_at, caller.via)

    def requests(self, caller: Caller, wanted: RequestFilter, cursor: str | None, limit: int) -> Page[Request]:
        """Open ones, oldest first. One index is read and the other filters are applied to it, so far and no further."""
        indexes, narrowed = _indexes(caller, wanted), _narrowed(caller, wanted)
        after, items = int(cursor or 0), list[Request]()
        for size in (limit + 1, *_FURTHER_READS):
            found = browsing.open_requests(self.store, indexes, after, size)
            for request in self.views.requests_by_id(list(found)):
                if _matches(request, wanted) and (not narrowed or caller.may_answer(request)):
                    if len(items) == limit:
                        return Page(items=items, next=str(found[request.id] - 1))
                    items.append(request)
            if len(found) < size:
                return Page(items=items, next=None)
            after = max(found.values())
        return Page(items=items, next=str(after))


def _narrowed(caller: Caller, wanted: RequestFilter) -> bool:
    """Whether the list is cut down to the caller's roles."""
    return (wanted.mine or not caller.has("review")) and not caller.has("operate")


def _indexes(caller: Caller, wanted: RequestFilter) -> list[str]:
    if wanted.run_id:
        return [f"run:{queries.run_key(wanted.run_id)}"]
    if wanted.role:
        return browsing.role_indexes({wanted.role})
    if _narrowed(caller, wanted):
        return browsing.role_indexes(set(caller.roles))
    return [f"flow:{wanted.flow}" if wanted.flow else "all"]


def _matches(request: Request, wanted: RequestFilter) -> bool:
    return (
        request.status == "open"
        and (not wanted.flow or wanted.flow == request.flow)
        and (not wanted.role or wanted.role in (request.roles or ["review"]))
        and (wanted.search or "").casefold() in request.message.casefold()
    )


def _sample(value: Any, budget: Iterator[int]) -> Any:
    """With each list cut to its first items. Raises StopIteration once the budget of values is spent."""
    next(budget)
    if isinstance(value, list):
        return [_sample(item, budget) for item in value[:_ROWS_CHECKED]]
    return {key: _sample(item, budget) for key, item in value.items()} if isinstance(value, dict) else value
