"""An execution that is alive in this process: the interface between the kinds of node and what runs them."""

import collections
import contextvars
import dataclasses
import functools
import json
import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

from orchestrator.authoring.convert import convert, makes_up_values
from orchestrator.authoring.events import Event, RequestInput
from orchestrator.authoring.requests import CONFIRMATION, Question, question
from orchestrator.authoring.state import State
from orchestrator.errors import LimitError, MissingCodeError, WorkflowDataError
from orchestrator.replay.calls import Child
from orchestrator.replay.journal import Completion
from orchestrator.replay.replay import Replay
from orchestrator.settings import Settings, check_value_size
from orchestrator.values.classes import class_path
from orchestrator.values.codec import NOTHING, Packed, fingerprint, pack, unpack
from orchestrator.values.digest import digest
from orchestrator.values.failures import Failure, restore
from orchestrator.values.labels import checked_labels
from orchestrator.values.packer import Code
from orchestrator.values.sensitive import MASK, Secrets

current: contextvars.ContextVar["Instance | None"] = contextvars.ContextVar("orchestrator_instance", default=None)
"""Whose code is running. A node's coroutines inherit it."""


class Callee(Protocol):
    """What an instance needs of a `BaseNode`."""

    name: str
    queue: str | None
    parallel_worker: bool
    rerun_on_resume: bool | None
    state_schema: type[BaseModel] | None

    def _may_be_parent_(self) -> bool: ...
    def _blocks_(self) -> bool: ...
    def _own_limits_(self) -> list[Any]: ...


class Directory(Code, Protocol):
    """What an instance needs of the `Catalog`."""

    sensitive: set[str]
    start_run: Any

    def node(self, node_like: Any) -> Any: ...
    @property
    def resolve(self) -> Callable[[str], tuple[Any, bool, Any]]: ...
    def address(self, node: Any, given: bool, schema: str | None) -> tuple[str, str]: ...


@dataclasses.dataclass(frozen=True)
class Place:
    """Where an execution stands in its run."""

    run: str
    nonce: str
    id: str
    path: str
    depth: int
    branch: str | None
    input: Packed
    input_given: bool
    state_schema: Any
    scopes: dict[str, str]
    flow: str
    spec: str
    session_id: str | None
    user_id: str | None


class Result(NamedTuple):
    """A child's output, unopened, and its route."""

    output: Packed
    route: Any


class Instance:
    """`Context` is its public face. The library's own kinds of node use it directly."""

    def __init__(self, node: Callee, place: Place, replay: Replay, catalog: Directory, settings: Settings) -> None:
        self.node, self.place, self.replay, self.catalog, self.settings = node, place, replay, catalog, settings
        self.secrets = Secrets(catalog.sensitive)
        self.schema = node.state_schema or place.state_schema
        self.output: Any = None
        self.delegated: Packed | None = None
        self.route: Any = None
        self.questions: dict[str, Question] = {}
        self.labels: dict[str, str] = {}
        self.new_labels: dict[str, str] = {}
        """Those that are not yet committed."""
        self.result = NOTHING
        self.began: float | None = None
        """When its body did, on the monotonic clock."""
        self.pieces: list[str] = []
        """Of partial messages, until the whole one comes or the node ends."""
        self.resume_inputs: dict[str, Any] = {
            name: unpack(Packed(text), self.secrets)
            for name, text in replay.generation.answers.items()
            if not name.startswith(CONFIRMATION)
        }
        self.state = State(replay.recorder, self.secrets, self.schema, self.unpack, catalog)
        replay.end_of_step = self.state._save_changes_

    @functools.cached_property
    def waits(self) -> collections.Counter[str]:
        """How often it has waited for each signal."""
        return collections.Counter()

    @property
    def idempotency_key(self) -> str:
        return str(uuid.uuid5(uuid.UUID(self.place.nonce), self.place.id))

    def set_output(self, value: Any) -> None:
        if value is None:
            return
        if self.output is not None:
            raise ValueError(f"{self.node.name} gave a second output. Give one, such as a list, or use messages.")
        self.output = value

    def child(self, node: Callee, value: Any, *, given: bool = False, run_id: str | None = None) -> Child:
        if run_id is not None and (not isinstance(run_id, str) or run_id.isdigit() or not run_id.isprintable()):
            raise ValueError(f"The run_id {run_id!r} must be printable text that is not all digits, such as 'order-7'")
        if self.place.depth >= self.settings.max_depth:
            raise LimitError(
                f"Nodes are nested more than {self.settings.max_depth} deep at {node.name}. "
                "Use a loop, or raise ORCHESTRATOR_MAX_DEPTH."
            )
        spec, identity = self.catalog.address(node, given, class_path(self.schema) if self.schema else None)
        packed = self.pack(value, f"The input of {node.name}")
        # Only an object has an order of keys, a class or defaults that a deploy may change.
        key = digest(
            identity, fingerprint(value, self.catalog) if "{" in packed.text else digest(packed.text), run_id or ""
        )
        queue = None if node.parallel_worker else node.queue
        return Child(
            node.name, key, run_id or None, spec, packed.text, queue, self.place.branch, alone=node._blocks_(),
            limited=bool(node._own_limits_()),
        )  # fmt: skip

    async def call(self, node: Callee, value: Any, *, given: bool = False, run_id: str | None = None) -> Result:
        return self.open(await self.replay.call(self.child(node, value, given=given, run_id=run_id)))

    def open(self, done: Completion) -> Result:
        if not done.ok:
            error = restore(Failure.load(done.result))
            self.replay.blame(error, done)
            raise error
        route, _, output = done.result.partition("\n")
        return Result(Packed(output), json.loads(route) if route else None)

    def pack(self, value: Any, what: str) -> Packed:
        packed = pack(value, what, self.secrets, code=self.catalog)
        check_value_size(self.settings, len(packed.text), what)
        return packed

    def unpack(self, packed: Packed) -> Any:
        """A class that this worker lacks is no failure of the child, so no `except` may act on it."""
        try:
            return unpack(packed, self.secrets, self.catalog)
        except MissingCodeError as error:
            self.replay.halt(error)
            raise

    def input(self) -> Any:
        return unpack(self.place.input, self.secrets, self.catalog)

    def argument(self, name: str, kind: Any, value: Any, parse_text: bool = False) -> Any:
        """Convert `value`. A default that this makes up, such as an id, is recorded, or no replay would match."""
        converted = convert(kind, value, parse_text)
        if not makes_up_values(kind) or not self.node._may_be_parent_():
            return converted
        try:
            packed = pack(converted, name, self.secrets)
        except WorkflowDataError:  # It cannot be a child's input either.
            return converted
        recorded = self.replay.recorder.recorded(f"argument {name}", lambda: packed.text)
        return converted if recorded in (None, packed.text) else unpack(Packed(str(recorded)), self.secrets)

    def emit(self, item: Any) -> None:
        """Take what the node returned or yielded."""
        if isinstance(item, RequestInput):
            asked = self.questions[item.interrupt_id] = question(item, self.node.name, self.secrets)
            check_value_size(self.settings, len(asked.body["payload"]), f"The payload of {self.node.name}'s request")
        elif isinstance(item, Event) and item.partial:
            self.pieces.append(item.message or "")
        elif isinstance(item, Event):
            self.set_output(item.output)
            self.state.update(item.state)
            if item.route is not None:
                self.route = item.route
            if item.message is not None:
                self.pieces.clear()
                self.say("message", item.message)
        else:
            self.set_output(item)

    def say(self, kind: str, text: str) -> None:
        """`kind` is "message" or "warning"."""
        check_value_size(self.settings, len(text), f"A message of {self.node.name}")
        self.replay.recorder.say(kind, self.secrets.scrub(text), at_once=not self.replay.is_parent)

    def begin(self) -> None:
        """Call just before the body."""
        self.began = time.monotonic()

    def label(self, labels: dict[str, str]) -> None:
        """A replay gives them again, which changes nothing."""
        labels = checked_labels(labels)
        for name, value in labels.items():
            if name in self.secrets.names or self.secrets.taints(value):
                labels[name] = MASK
                if self.labels.get(name) != MASK:
                    self.say("warning", f"The label {name} holds a sensitive value, so it is masked and finds nothing.")
        self.labels = checked_labels(self.labels | labels)
        self.new_labels |= labels

    def count(self, **usage: int) -> None:
        """Add to the run's usage figures, such as tokens."""
        self.replay.recorder.count(usage)

    def latest_output(self, name: str) -> Packed | None:
        """Of the nearest node with this name among the children of this execution's ancestors."""
        recorder = self.replay.recorder
        result = recorder.recorded(f"output {name}", lambda: recorder.host.latest_output(name))
        return None if result is None else Packed(result.partition("\n")[2])
