"""`ctx`: what a node knows of its execution, and how it calls children."""

import asyncio
import dataclasses
import datetime as dt
import inspect
import json
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypedDict, TypeVar, Unpack, overload

from orchestrator.artifacts import Artifacts
from orchestrator.authoring.convert import convert, makes_up_values
from orchestrator.authoring.events import Event, RequestInput
from orchestrator.authoring.requests import CONFIRMATION, Question, question
from orchestrator.authoring.state import State
from orchestrator.errors import LimitError, MissingCodeError, WorkflowDataError
from orchestrator.replay.awaiting import must_await
from orchestrator.replay.calls import Child
from orchestrator.replay.execution import Execution
from orchestrator.replay.journal import Completion
from orchestrator.settings import Settings
from orchestrator.values.classes import class_path
from orchestrator.values.codec import NOTHING, Packed, fingerprint, pack, unpack
from orchestrator.values.digest import digest
from orchestrator.values.failures import Failure, restore
from orchestrator.values.sensitive import Secrets

if TYPE_CHECKING:
    from orchestrator.authoring.function import FunctionNode
    from orchestrator.authoring.nodes import BaseNode

T = TypeVar("T")
NO_INPUT: Any = object()


class Directory(Protocol):
    """The catalog, as a context sees it."""

    def node(self, node_like: Any) -> "BaseNode": ...
    def address(self, node: "BaseNode", given: bool, schema: str | None) -> tuple[str, str]: ...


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


class Result(NamedTuple):
    """A child's output, unopened, and its route."""

    output: Packed
    route: Any


class _CallOptions(TypedDict, total=False):
    use_as_output: bool
    run_id: str | None
    use_sub_branch: bool
    override_branch: str | None
    override_isolation_scope: str | None
    raise_on_wait: bool


class Context:
    def __init__(
        self,
        node: "BaseNode",
        place: Place,
        execution: Execution,
        catalog: Directory,
        settings: Settings,
        secrets: Secrets,
    ) -> None:
        self._node, self._place, self._execution = node, place, execution
        self._catalog, self._settings, self._secrets = catalog, settings, secrets
        self._schema = node.state_schema or place.state_schema
        self._output: Any = None
        self._delegated: Packed | None = None
        self._route: Any = None
        self._questions: dict[str, Question] = {}
        self._result = NOTHING
        self._random: Random | None = None
        self._clock_reads = self._last_now = 0
        answers = execution.generation.answers
        self.resume_inputs: dict[str, Any] = {
            name: unpack(Packed(text), secrets) for name, text in answers.items() if not name.startswith(CONFIRMATION)
        }
        self.state = State(execution.world, secrets, self._schema, self._unpack)
        execution.context, execution.end_of_step = self, self.state._save_changes

    @property
    def node_path(self) -> str:
        return self._place.path

    @property
    def run_id(self) -> str:
        """This execution's number or custom id among its parent's children."""
        return f"/{self._place.path}".rpartition(f"/{self._node.name}@")[2]

    @property
    def branch(self) -> str | None:
        return self._place.branch

    @property
    def attempt_count(self) -> int:
        return self._execution.generation.attempt

    @property
    def execution_id(self) -> str:
        return f"{self._place.run}/{self._place.path}"

    @property
    def idempotency_key(self) -> str:
        """Unique across runs, and the same on every attempt."""
        return str(uuid.uuid5(uuid.UUID(self._place.nonce), self._place.id))

    @property
    def output(self) -> Any:
        return self._output

    @output.setter
    def output(self, value: Any) -> None:
        if value is None:
            return
        if self._output is not None:
            raise ValueError(f"{self._node.name} gave a second output. Give one, such as a list, or use messages.")
        self._output = value

    @property
    def route(self) -> Any:
        return self._route

    @route.setter
    def route(self, value: Any) -> None:
        self._route = Event(route=value).route

    def now(self) -> dt.datetime:
        """The time in UTC. In a parent it is that of the latest result, and the same on every replay."""
        execution = self._execution
        if execution.is_parent:
            self._last_now = max(self._last_now, execution.now_ms)
        else:
            self._clock_reads += 1
            read = execution.world.recorded(f"now {self._clock_reads}", lambda: str(execution.world.host.now_ms()))
            self._last_now = int(read or 0)
        return dt.datetime.fromtimestamp(self._last_now / 1000, dt.UTC)

    def random(self) -> float:
        """The same sequence on every replay and attempt. Not for secrets."""
        return self._generator().random()

    def uuid(self) -> uuid.UUID:
        return uuid.UUID(int=self._generator().getrandbits(128), version=4)

    def _generator(self) -> Random:
        if self._random is None:
            self._random = Random(f"{self._place.nonce} {self._place.id} {self._execution.journal.epoch}")
        return self._random

    def patched(self, name: str) -> bool:
        """False if this execution passed this point before the code asked, so that it can keep its old path."""
        return self._execution.world.patched(name)

    @must_await
    async def sleep(self, seconds: float | dt.timedelta) -> None:
        """Wait on a durable timer, holding no slot."""
        self._execution.become_parent()
        await asyncio.sleep(seconds.total_seconds() if isinstance(seconds, dt.timedelta) else seconds)

    @must_await
    async def save_artifact(self, filename: str, artifact: bytes | str) -> int:
        """Gives the version, counted from 0. The name belongs to the session, or to the user if it begins `user:`."""
        if not isinstance(artifact, bytes | str):
            raise WorkflowDataError(f"An artifact is bytes or text, not a {type(artifact).__name__}")
        key, scope, versions = self._artifact(filename)
        name = Artifacts(self._settings).put(scope, artifact.encode() if isinstance(artifact, str) else artifact)
        self._execution.world.write(key, json.dumps([*versions, [name, isinstance(artifact, str)]]))
        return len(versions)

    @must_await
    async def load_artifact(self, filename: str, version: int | None = None) -> Any:
        """What was saved, as bytes or text: the latest version unless one is named. None if there is none."""
        _, scope, versions = self._artifact(filename)
        if not versions or (version is not None and not 0 <= version < len(versions)):
            return None
        name, is_text = versions[-1 if version is None else version]
        data = Artifacts(self._settings).get(scope, name)
        return data.decode() if is_text else data

    def _artifact(self, filename: str) -> tuple[str, str, list[Any]]:
        prefix = "user:" if filename.startswith("user:") else ""
        key = f"{prefix}\0{json.dumps(filename)}"
        return (
            key,
            self._place.scopes["user" if prefix else "session"],
            json.loads(self._execution.world.read(key) or "[]"),
        )

    @overload
    async def run_node(self, node: "FunctionNode[T]", node_input: Any = ..., **options: Unpack[_CallOptions]) -> T: ...
    @overload
    async def run_node(
        self,
        node: Callable[
            ..., Event | RequestInput | Iterator[Any] | AsyncIterator[Any] | Awaitable[Event | RequestInput]
        ],
        node_input: Any = ...,
        **options: Unpack[_CallOptions],
    ) -> Any: ...
    @overload
    async def run_node(self, node: type, node_input: Any = ..., **options: Unpack[_CallOptions]) -> Any: ...
    @overload
    async def run_node(
        self, node: Callable[..., Awaitable[T]], node_input: Any = ..., **options: Unpack[_CallOptions]
    ) -> T: ...
    @overload
    async def run_node(self, node: Callable[..., T], node_input: Any = ..., **options: Unpack[_CallOptions]) -> T: ...
    @overload
    async def run_node(self, node: object, node_input: Any = ..., **options: Unpack[_CallOptions]) -> Any: ...
    @must_await
    async def run_node(
        self,
        node: Any,
        node_input: Any = NO_INPUT,
        *,
        use_as_output: bool = False,
        run_id: str | None = None,
        use_sub_branch: bool = False,
        override_branch: str | None = None,
        override_isolation_scope: str | None = None,
        raise_on_wait: bool = False,
    ) -> Any:
        """Run a child as a task of its own and give its output, or raise its error."""
        if self._node.rerun_on_resume is False:
            raise ValueError(
                f"{self._node.name} has rerun_on_resume=False, so it cannot call ctx.run_node. Remove that."
            )
        if use_as_output and self._delegated is not None:
            raise ValueError(f"{self._node.name} used use_as_output twice. Only one child can give its output.")
        target = self._catalog.node(node)
        given = node_input is not NO_INPUT
        child = self._child(target, node_input if given else None, given=given, run_id=run_id)
        if use_sub_branch or override_branch is not None:
            branch = self.branch if override_branch is None else override_branch
            child = child._replace(branch=branch, sub_branch=use_sub_branch)
        if use_as_output:
            self._delegated = NOTHING
        result = self._open(await self._execution.call(child, code=_RUN_NODE))
        if use_as_output:
            self._delegated = result.output
        if raise_on_wait and result.output == NOTHING and (target.wait_for_output or target._is_flow):
            await self._execution.stop()
        return self._unpack(result.output)

    # For the parents that are part of the library.

    def _child(self, node: "BaseNode", value: Any, *, given: bool = False, run_id: str | None = None) -> Child:
        if run_id is not None and (not isinstance(run_id, str) or run_id.isdigit() or not run_id.isprintable()):
            raise ValueError(f"The run_id {run_id!r} must be printable text that is not all digits, such as 'order-7'")
        if self._place.depth >= self._settings.max_depth:
            raise LimitError(
                f"Nodes are nested more than {self._settings.max_depth} deep at {node.name}. "
                "Use a loop, or raise ORCHESTRATOR_MAX_DEPTH."
            )
        spec, identity = self._catalog.address(node, given, class_path(self._schema) if self._schema else None)
        packed = self._pack(value, f"The input of {node.name}")
        # Only an object has an order of keys, a class or defaults that a deploy may change.
        key = digest(identity, fingerprint(value) if "{" in packed.text else digest(packed.text), run_id or "")
        queue = None if node.parallel_worker else node.queue
        return Child(node.name, key, run_id or None, spec, packed.text, queue, self._place.branch)

    async def _call(self, node: "BaseNode", value: Any, *, given: bool = False, run_id: str | None = None) -> Result:
        return self._open(await self._execution.call(self._child(node, value, given=given, run_id=run_id)))

    def _open(self, done: Completion) -> Result:
        if not done.ok:
            error = restore(Failure.load(done.result))
            self._execution.blame(error, done)
            raise error
        route, _, output = done.result.partition("\n")
        return Result(Packed(output), json.loads(route) if route else None)

    def _pack(self, value: Any, what: str) -> Packed:
        packed = pack(value, what, self._secrets)
        self._settings._check_value_size(len(packed.text), what)
        return packed

    def _unpack(self, packed: Packed) -> Any:
        """A class that this worker lacks is no failure of the child, so no `except` may act on it."""
        try:
            return unpack(packed, self._secrets)
        except MissingCodeError as error:
            self._execution.halt(error)
            raise

    def _input(self) -> Any:
        return unpack(self._place.input, self._secrets)

    def _argument(self, name: str, kind: Any, value: Any, parse_text: bool = False) -> Any:
        """Convert `value`. A default that this makes up, such as an id, is recorded, or no replay would match."""
        converted = convert(kind, value, parse_text)
        if not makes_up_values(kind) or not self._node._may_be_parent():
            return converted
        try:
            packed = pack(converted, name, self._secrets)
        except WorkflowDataError:  # It cannot be a child's input either.
            return converted
        recorded = self._execution.world.recorded(f"argument {name}", lambda: packed.text)
        return converted if recorded in (None, packed.text) else unpack(Packed(str(recorded)), self._secrets)

    def _emit(self, item: Any) -> None:
        """Take what the node returned or yielded."""
        if isinstance(item, RequestInput):
            asked = self._questions[item.interrupt_id] = question(item, self._node.name, self._secrets)
            self._settings._check_value_size(len(asked.body["payload"]), f"The payload of {self._node.name}'s request")
        elif isinstance(item, Event):
            self.output = item.output
            self.state.update(item.state)
            if item.route is not None:
                self._route = item.route
            if item.message is not None:
                self._say("message", item.message)
        else:
            self.output = item

    def _say(self, kind: str, text: str) -> None:
        """`kind` is "message" or "warning"."""
        self._settings._check_value_size(len(text), f"A message of {self._node.name}")
        self._execution.world.say(kind, self._secrets.scrub(text), at_once=not self._execution.is_parent)

    def _count(self, **usage: int) -> None:
        """Add to the run's usage figures, such as tokens."""
        self._execution.world.count(usage)

    def _latest_output(self, name: str) -> Packed | None:
        """Of the nearest node with this name among the children of this execution's ancestors."""
        world = self._execution.world
        result = world.recorded(f"output {name}", lambda: world.host.latest_output(name))
        return None if result is None else Packed(result.partition("\n")[2])


_RUN_NODE = inspect.unwrap(Context.run_node).__code__
