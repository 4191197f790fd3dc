"""Undoing the steps below a parent, as a parent. store/lua/lib/undoing.lua says when."""

import dataclasses
import uuid
from collections.abc import Coroutine
from typing import Any, Generic

from typing_extensions import TypeVar

from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import MissingCodeError, NodeError
from orchestrator.replay.recorder import Step
from orchestrator.values.codec import Packed
from orchestrator.values.failures import Failure

Input = TypeVar("Input", default=Any)
Output = TypeVar("Output", default=Any)


@dataclasses.dataclass(frozen=True)
class Undo(Generic[Input, Output]):
    """The input of an `undo` node: what is known of the step to undo."""

    input: Input
    output: Output | None
    finished: bool
    """If not, the step may or may not have had its effect."""
    idempotency_key: str
    """The step's. The undo has its own in `ctx`."""


class Undoer(BaseNode):
    name: str = "undo"

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None]:
        return _undo_all(instance)


async def _undo_all(instance: Instance) -> None:
    recorder, before = instance.replay.recorder, None
    while found := recorder.recorded("step", lambda: recorder.host.latest_step(before)):  # noqa: B023
        number, id = found.split(" ")
        before = int(number)
        await _undo(instance, before, recorder.host.step(id))


async def _undo(instance: Instance, number: int, step: Step) -> None:
    node = instance.catalog.resolve(step.spec)[0]
    if node._undo_() is None:
        raise MissingCodeError(f"{step.path} is to be undone, but the code has no `undo` for {node.name}")
    undo = instance.catalog.node(node._undo_())
    value: Undo[Packed, Packed] = Undo(
        input=Packed(step.input),
        output=None if step.output is None else Packed(step.output),
        finished=step.output is not None,
        idempotency_key=str(uuid.uuid5(uuid.UUID(instance.place.nonce), step.id)),
    )
    child = instance.child(undo, value, given=True, run_id=f"{node.name}-{number}")
    done = await instance.replay.call(child._replace(undoes=step.id))
    if not done.ok:
        error = NodeError(
            f"{undo.name} could not undo {step.path}: {Failure.load(done.result).summary.removesuffix('.')}. "
            "The earlier steps have not been touched. Mend the cause and retry the run, which goes on undoing."
        )
        instance.replay.blame(error, done)
        raise error
