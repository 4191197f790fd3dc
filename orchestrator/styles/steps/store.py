"""`ctx.store`."""

import contextlib
from collections.abc import AsyncIterator, Iterator, MutableMapping
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel

from orchestrator.errors import WorkflowDataError
from orchestrator.replay.awaiting import must_await
from orchestrator.styles.changes import overlap
from orchestrator.styles.invocation import Invocation

S = TypeVar("S")
_MISSING: Any = object()


class Values(MutableMapping[str, Any]):
    """The state of a store that no model types. Its keys can be used as attributes."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.__dict__ = values

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        vars(self)[key] = value

    def __delitem__(self, key: str) -> None:
        del vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


class Store(Generic[S]):
    """Values that a run's steps share. A step sees them as they were when it was dispatched, and its own writes."""

    def __init__(self, invocation: Invocation, model: type[BaseModel] | None) -> None:
        self._invocation, self._model = invocation, model
        values = invocation.shared["store"]
        self._state: Any = model.model_construct(**values) if model else Values(values)
        self._read: list[list[str]] = []
        invocation.store_values = self._values

    @must_await
    async def get(self, path: str, default: Any = _MISSING) -> Any:
        """`path` is dotted, and leads through dicts, lists and attributes."""
        self._read.append(keys := path.split("."))
        found = self._state
        for key in keys:
            if (found := _member(found, key)) is _MISSING:
                if default is _MISSING:
                    raise WorkflowDataError(f"The store has nothing at {path!r}. Set it first, or give a default.")
                return default
        return found

    @must_await
    async def set(self, path: str, value: Any) -> None:
        self._invocation.instance.pack(value, f"The store's {path!r}")
        *parents, last = keys = path.split(".")
        holder = self._state
        for key in parents:
            if _member(holder, key) is _MISSING:
                _put(holder, key, {})
            holder = _member(holder, key)
        _put(holder, last, value)
        self._invocation.assigned.append(["store", *keys])
        if not any(overlap(keys, read) for read in self._read):
            self._invocation.blind.append(["store", *keys])

    async def get_state(self) -> S:
        self._read.append([])
        return cast(S, self._state)

    @must_await
    async def set_state(self, state: S) -> None:
        if not isinstance(state, self._model or dict | Values):
            raise WorkflowDataError(
                f"set_state takes a {(self._model or dict).__name__}, not a {type(state).__name__}."
            )
        self._state = state if self._model else Values(dict(cast(Any, state)))

    @contextlib.asynccontextmanager
    async def edit_state(self) -> AsyncIterator[S]:
        """The whole state, to change in place. Steps that use this run one at a time."""
        if "edit_state" not in self._invocation.work.get("locks", ()):
            self._invocation.pause(lock="edit_state")
        yield await self.get_state()

    def _values(self, checked: bool) -> dict[str, Any]:
        if self._model is None:
            return dict(vars(self._state))
        values = dict(iter(self._state))
        return dict(iter(self._model.model_validate(values, by_name=True))) if checked else values


def _member(holder: Any, key: str) -> Any:
    if isinstance(holder, Values):
        return vars(holder).get(key, _MISSING)
    if isinstance(holder, dict):
        return holder.get(key, _MISSING)
    if isinstance(holder, list | tuple):
        return holder[int(key)] if key.isdecimal() and int(key) < len(holder) else _MISSING
    return getattr(holder, key, _MISSING)


def _put(holder: Any, key: str, value: Any) -> None:
    if isinstance(holder, dict):
        holder[key] = value
    elif isinstance(holder, list):
        holder[int(key)] = value
    else:
        setattr(holder, key, value)
