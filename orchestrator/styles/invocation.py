"""One call of a step or worker, on the machine that runs it.

An invocation that asks a person ends there. The answer brings another from the top, and the `memo` that the parent
carries over makes the two one piece of work: the same idempotency key, the answers so far, and finished children.
The next one sees this one's writes and may take another path, so the memo knows things by content, not by position.
"""

import asyncio
import collections
import contextvars
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

from orchestrator.authoring.context import NO_INPUT
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import LimitError, OrchestratorError, WorkflowDataError
from orchestrator.replay.calls import Child, reused
from orchestrator.replay.journal import Completion
from orchestrator.settings import flow_modules
from orchestrator.styles.changes import Change, Path, difference, stored_text
from orchestrator.styles.flow import Flow, build
from orchestrator.styles.kept import Kept
from orchestrator.values.codec import fingerprint, marked_sensitive, pack, unpack
from orchestrator.values.failures import Failure, restore

current: contextvars.ContextVar["Invocation | None"] = contextvars.ContextVar("orchestrator_invocation", default=None)


class Pause(BaseException):
    """Ends an invocation that cannot go on yet. It is no `Exception`, so that `except Exception` lets it pass."""

    def __bool__(self) -> bool:
        return False  # `gather(return_exceptions=True)` gives it in place of the answer.


_SHOWN = ("message", "payload", "roles", "separate", "exclude_starter")


class Invocation:
    def __init__(self, instance: Instance, cls: type[Flow], given: dict[str, Any]) -> None:
        self.instance, self.name = instance, instance.node.name
        self.work: dict[str, Any] = given["work"]
        self.memo: dict[str, Any] = given.get("memo") or {"key": instance.idempotency_key}
        self.shared: dict[str, Any] = given["shared"]
        self.sent: list[Any] = []
        self.blind: list[Path] = []
        """What was set without being read. Such a write cannot lose an update, so the last one wins."""
        self.assigned: list[Path] = []
        """What was set as a whole. A dict there is not merged key by key."""
        self.store_values: Callable[[bool], dict[str, Any]] | None = None
        """Gives the store as the step has it now, checked against its model or not."""
        self._before = instance.input()["shared"]
        self._kept: dict[str, Kept] = {}
        self._pause: dict[str, Any] | None = None
        self._calls: collections.Counter[str] = collections.Counter()
        self._children: dict[str, tuple[Child, asyncio.Future[Completion]]] = {}
        self._answered: dict[str, str | None] = {}
        """For each question that has had an answer in this invocation, the shared values at that moment."""
        self.flow = build(cls, given.get("setup", {}))
        self._built = self.flow._flow_attributes_()
        self.flow._flow_restore_(self.shared["self"])
        self._restored = self.flow._flow_attributes_()
        self.flow._flow_invocation_ = self

    # What the code of a step or worker does.

    def numbered(self, kind: str) -> str:
        """A name for this call that is the same in the next invocation."""
        self._calls[kind] += 1
        return f"{kind} {self._calls[kind]}"

    def keep(self, name: str, made: Any) -> None:
        """Give a new object the changes that the run has made to the one of this name, and record further ones."""
        packages = {
            each.partition(".")[0] for each in (type(self.flow).__module__, *flow_modules(self.instance.settings))
        }
        self._kept[name] = Kept(made, packages, self.shared.get("kept", {}).get(name, {}))

    def pause(self, **why: Any) -> NoReturn:
        self._pause = self._pause or why
        raise Pause

    def send(self, item: Any, what: str) -> None:
        if self._pause is None:
            self.sent.append(self.instance.unpack(self.instance.pack(item, what)))

    def ask(self, kind: str, question: dict[str, Any]) -> dict[str, Any]:
        """The request's `id` and the answer's `value`. An answer counts only for the question that was shown."""
        if self._pause:
            raise Pause
        shown = f"ask {kind} {fingerprint([question['options'].get(option) or None for option in _SHOWN])}"
        name, values = self.numbered(shown), self._values_text()
        if name not in self.memo:
            self._check_new_question(shown, values)
            self.memo["latest"] = name
            self.pause(question=question, name=name)
        self._answered.setdefault(shown, values)
        if name == self.memo.get("latest"):
            self.memo |= {"latest": None, "unused": False}
        answer: dict[str, Any] = unpack(pack(self.memo[name], "An answer"))
        if "expired" in answer:
            raise TimeoutError(answer["expired"])
        return answer

    def _values_text(self) -> str | None:
        kept = [each.changed() for each in self._kept.values()]
        return stored_text([self.flow._flow_texts_(), self.store_values and self.store_values(False), *kept])

    def _check_new_question(self, shown: str, values: str | None) -> None:
        if self._answered.get(shown, values) != values:  # The next invocation might skip the first, or might not.
            raise WorkflowDataError(
                f"{self.name} asks the same question twice and changes self or the store in between, so the answers "
                "could be mixed up. Give each question a message or data of its own."
            )
        if not self.memo.get("latest"):
            return
        remedy = "Work out what the person approves in an earlier step"
        if self.memo.get("unused"):
            raise WorkflowDataError(f"{self.name} asks another question each time that it runs again. {remedy}.")
        self.memo["unused"] = True
        self.warn(f"asked another question after the answer than before it, so the answer was not used. {remedy}")

    async def quiet(self) -> None:
        """Let the children that run beside a question end first, so that their errors reach the step's code."""
        await asyncio.sleep(0)
        while running := [future for _, future in self._children.values() if not future.done()]:
            await asyncio.wait(running)
            await asyncio.sleep(0)

    async def run_node(self, node_like: Any, value: Any = NO_INPUT, run_id: str | None = None) -> Any:
        if self._pause:
            raise Pause
        instance, given = self.instance, value is not NO_INPUT
        child = instance.child(instance.catalog.node(node_like), value if given else None, given=given, run_id=run_id)
        name = f"child {child.name} {run_id}" if run_id else self.numbered(f"child {child.key}")
        if name not in self.memo:
            return instance.unpack(instance.open(await self._call(name, child)).output)
        known = self.memo[name]
        if known["key"] != child.key:
            raise reused(child)
        if "failure" in known:
            raise restore(Failure.load(known["failure"]))
        if "output" not in known:  # The step gave up on it. Started again from this invocation, it would get a new key.
            instance.replay.become_parent()
            await asyncio.get_running_loop().create_future()
        return instance.unpack(instance.pack(known["output"], "A child's output"))

    async def _call(self, name: str, child: Child) -> Completion:
        future = self.instance.replay.call(child)
        self._children[name] = child, future
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            if not self._pause:  # A TaskGroup takes a pause for a failure, and cancels the other tasks.
                future.cancel()
            raise

    def warn(self, text: str) -> None:
        self.instance.say("warning", f"In {type(self.flow).__name__}, {self.name} {text}.")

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
        if self._pause:
            await self.quiet()
            for name, (child, future) in self._children.items():
                known: dict[str, Any] = self.memo.setdefault(name, {"key": child.key})
                if not future.cancelled():
                    done = future.result()
                    known |= {"output": self.instance.open(done).output} if done.ok else {"failure": done.result}
        self._end(result, check)

    def _end(self, result: Any, check: Callable[[Any], Any]) -> None:
        record = {"pause": self._pause, "memo": self.memo} if self._pause else {"result": check(result)}
        if self.store_values:
            self.shared["store"] = self.store_values(True)
        self.shared["self"] = self._fields()
        if changed := {name: parts for name, each in self._kept.items() if (parts := each.changed())}:
            self.shared["kept"] = self.shared.get("kept", {}) | changed
        left = {key: self.shared.get(key) for key in ("self", "store", "kept")}
        kept = self.instance.pack(left, f"What {self.name} left")
        if len(kept.text) > (limit := self.instance.settings.max_state_bytes):
            raise LimitError(
                f"{self.name} left {len(kept.text):,} bytes on self and in the store, past the limit of {limit:,}. "
                "Pass large data from step to step instead, or raise ORCHESTRATOR_MAX_STATE_BYTES."
            )
        record |= {"changes": self._changes(), "sent": self.sent, "blind": self.blind}
        self.instance.set_output({key: value for key, value in record.items() if value is not None and value != []})

    def _changes(self) -> list[Change]:
        fields = self.shared["self"]
        rebound = [["self", name] for name, value in fields.items() if value is not self._restored.get(name, value)]
        changes = difference(self._before, self.shared, self.assigned + rebound, self.blind)
        # A change holds its name in its path, where masking by name would not find it.
        names = self.instance.secrets.names
        return [
            [path, *(value if names.isdisjoint(path) else map(marked_sensitive, value))] for path, *value in changes
        ]

    def _fields(self) -> dict[str, Any]:
        before, fields = self._before["self"], {}
        for name, value in self.flow._flow_attributes_().items():
            if text := stored_text(value):
                if name in before or text != self.flow._flow_built_.get(name):
                    fields[name] = value
            elif before.get(name) is not None:
                pack(value, f"self.{name}, as {self.name} left it,")
                fields[name] = value
            elif value is not self._built.get(name):
                self.warn(f"set self.{name} to a {type(value).__name__}, which is not saved. Make it in __init__")
                fields |= {name: None} if name in before else {}
        return fields


def invocation_of(flow: Flow, what: str) -> Invocation:
    invocation: Invocation | None = vars(flow).get("_flow_invocation_")
    if invocation is None:
        raise OrchestratorError(f"{what} works only inside a running worker of {type(flow).__name__}.")
    return invocation


class InvocationNode(BaseNode):
    flow_class: type[Flow]

    def _arguments_(self, instance: Instance) -> dict[str, Any]:
        return {"node_input": instance.input()}

    def _identity_(self) -> str:
        return f"{self.flow_class.__name__}.{self.name}"
