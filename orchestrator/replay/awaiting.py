"""Catch a forgotten `await`. A bare coroutine is truthy, so `if ctx.run_node(approve):` would approve."""

import contextvars
import dis
import functools
import sys
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar, cast

from orchestrator.errors import OrchestratorError

F = TypeVar("F", bound=Callable[..., Coroutine[Any, Any, Any]])

halt: contextvars.ContextVar[Callable[[BaseException], None] | None] = contextvars.ContextVar("halt", default=None)
"""Ends the execution whose code is running, whatever that catches."""

_DISCARD = dis.opmap["POP_TOP"]


class _Call(Coroutine[Any, Any, Any]):
    __slots__ = ("_awaited", "_code", "_coroutine", "_offset")

    def __init__(self, coroutine: Any, caller: Any) -> None:
        self._coroutine, self._code, self._offset, self._awaited = coroutine, caller.f_code, caller.f_lasti, False

    def __await__(self) -> Generator[Any, None, Any]:
        self._awaited = True
        return self._coroutine.__await__()  # type: ignore[no-any-return]

    def send(self, value: Any) -> Any:
        self._awaited = True
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        self._awaited = True
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._awaited = True
        self._coroutine.close()

    @property
    def cr_code(self) -> Any:
        return self._coroutine.cr_code

    @property
    def cr_frame(self) -> Any:
        return self._coroutine.cr_frame

    @property
    def cr_await(self) -> Any:
        return self._coroutine.cr_await

    def __bool__(self) -> bool:
        raise self._forgotten()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str | int | dict):
            raise self._forgotten()
        return self is other

    __hash__ = object.__hash__

    def __del__(self) -> None:
        """Only a call that its own statement throws away is surely a mistake. Cancelling may drop any other."""
        if not self._awaited and (frame := sys._getframe().f_back) and frame.f_code is self._code:
            discarded = frame.f_code.co_code[frame.f_lasti] == _DISCARD
            if discarded and frame.f_lineno == self._line_number():
                self._forgotten()

    def _line_number(self) -> int | None:
        return next((line for start, end, line in self._code.co_lines() if start <= self._offset < end), None)

    def _forgotten(self) -> OrchestratorError:
        self.close()
        error = OrchestratorError(
            f"{self._coroutine.__name__}(...) is not awaited at {self._code.co_filename}, line {self._line_number()}. "
            "Write `await` before it, in an `async def`."
        )
        if end := halt.get():
            end(error)
        return error


def must_await(method: F) -> F:
    @functools.wraps(method)
    def guarded(*arguments: Any, **options: Any) -> _Call:
        return _Call(method(*arguments, **options), sys._getframe(1))

    return cast(F, guarded)
