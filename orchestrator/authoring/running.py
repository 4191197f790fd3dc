"""One execution of any node: its confirmation, its body and its output."""

import inspect
from collections.abc import Coroutine
from typing import Any

from orchestrator.authoring.convert import convert, fields_of
from orchestrator.authoring.events import RequestInput
from orchestrator.authoring.function import Signature
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.parallel import run_items
from orchestrator.authoring.requests import CONFIRMATION
from orchestrator.authoring.workflow import flow_input_type
from orchestrator.errors import LimitError, WorkflowDataError
from orchestrator.values.codec import NOTHING, Packed, fingerprint, pack, plain
from orchestrator.values.failures import after_the_body

_CONFIRMED = {"type": "object", "properties": {"confirmed": {"type": "boolean"}}, "required": ["confirmed"]}


def run_body(node: BaseNode, instance: Instance) -> Coroutine[Any, Any, None] | None:
    if node.parallel_worker:
        return _finish_later(None, instance, run_items(node, instance))
    arguments = node._arguments_(instance)
    if node.require_confirmation and not _confirmed(node, instance, arguments):
        _finish(None, instance)
        return None
    if node._undo_() is not None and not instance.replay.recorder.replaying:
        _begin_step(instance, node._received_(instance, arguments))
    instance.begin()
    if rest := node._start_(instance, arguments):
        return _finish_later(node, instance, rest)
    _finish(node, instance)
    return None


def _begin_step(instance: Instance, received: Any) -> None:
    try:
        packed = instance.pack(received, "The input")
    except (WorkflowDataError, LimitError):  # Its undo gets the input as it was given.
        packed = instance.place.input
    instance.replay.recorder.host.begin_step(None if packed == instance.place.input else packed.text)


async def _finish_later(node: BaseNode | None, instance: Instance, rest: Coroutine[Any, Any, None]) -> None:
    await rest
    _finish(node, instance)


def _finish(node: BaseNode | None, instance: Instance) -> None:
    if instance.pieces:
        instance.say("message", "".join(instance.pieces))
    instance.result = packed_output(node, instance, instance.delegated if instance.output is None else instance.output)


def packed_output(node: BaseNode | None, instance: Instance, value: Any) -> Packed:
    """Checked against the output schema of `node`, if one is given."""
    name, is_empty = instance.node.name, value is None or (isinstance(value, Packed) and value == NOTHING)
    if node and not is_empty and (kind := node._output_type_()):
        value = convert(kind, instance.unpack(value) if isinstance(value, Packed) else value)
    try:
        if instance.route is not None:
            pack(instance.route, f"The route of {name}")
        return NOTHING if is_empty else instance.pack(value, f"The output of {name}")
    except (WorkflowDataError, LimitError) as error:
        raise after_the_body(error, name) from None


def _confirmed(node: BaseNode, instance: Instance, arguments: dict[str, Any]) -> bool:
    """A confirmation covers the arguments that it showed. If state has changed them since, it is asked again."""
    answers = instance.replay.generation.answers
    given = {name: plain(Packed(text))["confirmed"] for name, text in answers.items() if name.startswith(CONFIRMATION)}
    if not all(given.values()):
        instance.set_output({"error": f"{node.name} was not run, because its confirmation was refused."})
        return False
    # By the arguments' sources, since converting them may make up a new default each time.
    name = CONFIRMATION + fingerprint([instance.place.input, *map(instance.replay.recorder.read, arguments)])
    if name in given or not _needs_confirmation(node, instance, arguments):
        return True
    instance.emit(
        RequestInput(interrupt_id=name, message=f"Run {node.name}?", payload=arguments, response_schema=_CONFIRMED)
    )
    return False


def _needs_confirmation(node: BaseNode, instance: Instance, arguments: dict[str, Any]) -> bool:
    predicate = node.require_confirmation
    if predicate is True:
        return True
    signature = Signature.of(predicate)
    offered = {
        name: instance.unpack(value) if isinstance(value, Packed) else value for name, value in arguments.items()
    }
    own = Signature.of(node.func).parameters if hasattr(node, "func") else {}
    offered = {name: p.default for name, p in own.items() if p.default is not p.empty} | offered
    takes_all = any(p.kind is p.VAR_KEYWORD for p in inspect.signature(predicate).parameters.values())
    taken = {name: value for name, value in offered.items() if takes_all or name in signature.parameters}
    if "node_input" in offered and (wanted := signature.parameters.keys() - taken.keys()):
        # A model sees the fields of a node's one input as the parameters of a tool.
        fields = fields_of(convert(flow_input_type(node), offered["node_input"]))
        taken |= {name: value for name, value in fields.items() if name in wanted}
    if signature.receiver and signature.receiver not in taken:
        taken[signature.receiver] = offered.get("node_input", instance.input())
    # A coroutine is truthy, so an async predicate errs on the side of asking.
    return bool(predicate(**taken, **signature.given_contexts(instance)))
