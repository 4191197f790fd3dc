"""What the API and the pages both do, on behalf of a caller."""

import contextlib
import dataclasses
import datetime as dt
import uuid
from collections.abc import Iterator
from typing import Any

from orchestrator.client import actions, bulk
from orchestrator.client.models import Flow, Outcome, Page, Request
from orchestrator.client.records import Records
from orchestrator.errors import InvalidAnswerError, LimitError, NotFoundError
from orchestrator.settings import Settings
from orchestrator.store import browsing, queries
from orchestrator.store.connection import Store
from orchestrator.values.schema import conform
from orchestrator.web.roles import Caller

MOST_CHANGED = 1000
_FURTHER_READS = (250,) * 8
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

    def flow(self, name: str) -> Flow | None:
        return next((flow for flow in self.views.flows() if flow.name == name), None)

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
    ) -> tuple[str, bool]:
        """The run's id, and whether it is new."""
        if input is not None and (known := self.flow(flow)):
            self.check_input(known, input)
        run_id = uuid.uuid4().hex if run_id is None else run_id
        try:
            return run_id, actions.start(
                self.store, self.settings, flow, input, run_id, by=caller.name, labels=labels, at=at
            )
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

    def answer(self, caller: Caller, request_id: str, value: Any, opened_at: dt.datetime | None = None) -> None:
        """With `opened_at`, only the question as it was asked then is answered."""
        request = self.views.request(request_id)
        caller.require(*request.roles or ["review"])
        # The roles just checked are those of this asking, and of no later one.
        actions.answer(self.store, self.settings, request_id, value, caller.name, opened_at or request.opened_at)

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

    def count_requests(self, caller: Caller, wanted: RequestFilter) -> int | None:
        """None where no single index holds the answer."""
        indexes = _indexes(caller, wanted)
        filters = sum(map(bool, (wanted.run_id, wanted.flow, wanted.role, _narrowed(caller, wanted))))
        if wanted.search or filters > 1 or len(indexes) > 1:
            return None
        return browsing.count_requests(self.store, indexes[0])


def _narrowed(caller: Caller, wanted: RequestFilter) -> bool:
    """Whether the list is cut down to the caller's roles."""
    return (wanted.mine or not caller.has("review")) and not caller.has("operate")


def _indexes(caller: Caller, wanted: RequestFilter) -> list[str]:
    if wanted.run_id:
        return [f"run:{queries.run_key(wanted.run_id)}"]
    if wanted.role:
        return _role_indexes({wanted.role})
    if _narrowed(caller, wanted):
        return _role_indexes(set(caller.roles))
    return [f"flow:{wanted.flow}" if wanted.flow else "all"]


def _role_indexes(roles: set[str]) -> list[str]:
    """A request that names no role is for `review`."""
    return [f"role:{role}" for role in sorted(roles | {""} if "review" in roles else roles)]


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
