"""One call of a step or worker, on the machine that runs it.

A turn that asks a person ends there. The answer brings another turn from the top, and the `memo` that the parent
carries over makes the two one piece of work: the same idempotency key, the answers so far, and finished children.
"""

import asyncio
import collections
import contextvars
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from orchestrator.authoring.context import NO_INPUT, Context
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import LimitError, OrchestratorError
from orchestrator.replay.journal import Completion
from orchestrator.styles.changes import Path, difference, stored_text
from orchestrator.styles.flow import Flow, build
from orchestrator.values.codec import fingerprint, pack, unpack
from orchestrator.values.failures import Failure, restore

current: contextvars.ContextVar["Turn | None"] = contextvars.ContextVar("orchestrator_style_turn", default=None)


class Pause(BaseException):
    """Ends a turn that cannot go on yet. It is no `Exception`, so that `except Exception` lets it pass."""


class Turn:
    def __init__(self, ctx: Context, cls: type[Flow], given: dict[str, Any]) -> None:
        self.ctx, self.name = ctx, ctx._node.name
        self.work: dict[str, Any] = given["work"]
        self.memo: dict[str, Any] = given.get("memo") or {"key": ctx.idempotency_key}
        self.shared: dict[str, Any] = given["shared"]
        self.sent: list[Any] = []
        self.blind: list[Path] = []
        """What was set without being read. Such a write cannot lose an update, so the last one wins."""
        self.before_end: Callable[[], None] = lambda: None
        self._before = ctx._input()["shared"]
        self._pause: dict[str, Any] | None = None
        self._calls: collections.Counter[str] = collections.Counter()
        self._children: dict[str, asyncio.Future[Completion]] = {}
        self.flow = build(cls, given.get("setup", {}))
        self._built = self.flow._flow_attributes()
        self.flow._flow_restore(self.shared["self"])
        self.flow._flow_turn = self

    # What the code of a step or worker does.

    def numbered(self, kind: str) -> str:
        """A name for this call that is the same in the next turn."""
        self._calls[kind] += 1
        return f"{kind} {self._calls[kind]}"

    def pause(self, **why: Any) -> NoReturn:
        self._pause = self._pause or why
        raise Pause

    def send(self, item: Any, what: str) -> None:
        if self._pause is None:
            self.sent.append(unpack(self.ctx._pack(item, what)))

    def ask(self, kind: str, question: dict[str, Any]) -> dict[str, Any]:
        """The request's `id` and the answer's `value`. Answers match questions of one `kind` by their order."""
        name, shown = self.numbered(f"ask {kind}"), fingerprint(question["options"].get("payload"))
        if self._pause or name not in self.memo:
            self.pause(question=question, name=name, shown=shown)
        answer: dict[str, Any] = unpack(pack(self.memo[name], "An answer"))
        if "expired" in answer:
            raise TimeoutError(answer["expired"])
        if answer["shown"] != shown:
            self.warn("asked about other data after the answer than before it. Work that data out in an earlier step")
        return answer

    async def run_node(self, node_like: Any, value: Any = NO_INPUT, run_id: str | None = None) -> Any:
        if self._pause:
            raise Pause
        ctx, given = self.ctx, value is not NO_INPUT
        child = ctx._child(ctx._catalog.node(node_like), value if given else None, given=given, run_id=run_id)
        name = self.numbered(f"child {child.key}")
        if name not in self.memo:
            self._children[name] = ctx._execution.call(child)
            return unpack(ctx._open(await self._children[name]).output, ctx._secrets)
        if "failure" in self.memo[name]:
            raise restore(Failure.load(self.memo[name]["failure"]))
        return unpack(pack(self.memo[name]["output"], "A child's output"))

    def warn(self, text: str) -> None:
        self.ctx._say("warning", f"In {type(self.flow).__name__}, {self.name} {text}.")

    # Running it.

    def run(self, call: Callable[[], Any], check: Callable[[Any], Any]) -> Coroutine[Any, Any, None] | None:
        """`check` gives what the parent is told of the result. If the code swallows a pause, its result is dropped."""
        result, token = None, current.set(self)
        try:
            result = call()
        except* Pause:
            pass
        finally:
            current.reset(token)
        if inspect.isawaitable(result):
            return self._await(result, check)
        self._end(result, check)
        return None

    async def _await(self, rest: Any, check: Callable[[Any], Any]) -> None:
        result = None
        current.set(self)
        try:
            result = await rest
        except* Pause:
            pass
        if self._pause and self._children:
            await asyncio.wait(self._children.values())
            for name, future in self._children.items():
                if not future.cancelled():
                    done = future.result()
                    self.memo[name] = {"output": self.ctx._open(done).output} if done.ok else {"failure": done.result}
        self._end(result, check)

    def _end(self, result: Any, check: Callable[[Any], Any]) -> None:
        record = {"pause": self._pause, "memo": self.memo} if self._pause else {"result": check(result)}
        self.before_end()
        self.shared["self"] = self._fields()
        kept = self.ctx._pack({key: self.shared.get(key) for key in ("self", "store")}, f"What {self.name} left")
        if len(kept.text) > (limit := self.ctx._settings.max_state_bytes):
            raise LimitError(
                f"{self.name} left {len(kept.text):,} bytes on self and in the store, past the limit of {limit:,}. "
                "Pass large data from step to step instead, or raise ORCHESTRATOR_MAX_STATE_BYTES."
            )
        record |= {"changes": list(difference(self._before, self.shared)), "sent": self.sent, "blind": self.blind}
        self.ctx.output = {key: value for key, value in record.items() if value is not None and value != []}

    def _fields(self) -> dict[str, Any]:
        before, fields = self._before["self"], {}
        for name, value in self.flow._flow_attributes().items():
            if text := stored_text(value):
                if name in before or text != self.flow._flow_built.get(name):
                    fields[name] = value
            elif before.get(name) is not None:
                pack(value, f"self.{name}, as {self.name} left it,")
                fields[name] = value
            elif value is not self._built.get(name):
                self.warn(f"set self.{name} to a {type(value).__name__}, which is not saved. Make it in __init__")
                fields |= {name: None} if name in before else {}
        return fields


def turn_of(flow: Flow, what: str) -> Turn:
    turn: Turn | None = vars(flow).get("_flow_turn")
    if turn is None:
        raise OrchestratorError(f"{what} works only inside a running worker of {type(flow).__name__}.")
    return turn


class TurnNode(BaseNode):
    flow_class: type[Flow]

    def _arguments(self, ctx: Context) -> dict[str, Any]:
        return {"node_input": ctx._input()}

    def _identity(self) -> str:
        return f"{self.flow_class.__name__}.{self.name}"
