"""`ctx`: what a node knows of its execution, and how it calls children."""

import asyncio
import datetime as dt
import inspect
import json
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from random import Random
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, TypeVar, Unpack, overload

from orchestrator.artifacts import Artifacts
from orchestrator.authoring.content import Content, Part, is_content
from orchestrator.authoring.events import Event, RequestInput
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.session import Actions, Session, given_id, not_offered
from orchestrator.authoring.waiting import wait_for_signal
from orchestrator.errors import WorkflowDataError
from orchestrator.replay.awaiting import must_await
from orchestrator.values.codec import NOTHING, Packed, plain

T = TypeVar("T", covariant=True)
S = TypeVar("S")
NO_INPUT: Any = object()


class _Gives(Protocol[T]):
    """A `FunctionNode[T]`."""

    def _output_hint_(self) -> T: ...


class _CallOptions(TypedDict, total=False):
    use_as_output: bool
    run_id: str | None
    use_sub_branch: bool
    override_branch: str | None
    override_isolation_scope: str | None
    raise_on_wait: bool


class _StartOptions(TypedDict, total=False):
    state: dict[str, Any] | None
    session_id: str | None
    user_id: str | None
    at: dt.datetime | None
    labels: dict[str, str] | None
    priority: Literal["high", "normal", "low"]


class Context:
    def __init__(self, instance: Instance) -> None:
        self._instance, self._place, self._replay = instance, instance.place, instance.replay
        self._random: Random | None = None
        self._clock_reads = self._last_now = 0
        self.resume_inputs, self.state = instance.resume_inputs, instance.state
        instance.replay.context = self

    @property
    def node_path(self) -> str:
        return self._place.path

    @property
    def run_id(self) -> str:
        """This execution's number or custom id among its parent's children. The run's id is `flow_run_id`."""
        return f"/{self._place.path}".rpartition(f"/{self._instance.node.name}@")[2]

    @property
    def flow_run_id(self) -> str:
        """The id of the whole run, as clients, commands and pages know it."""
        return self._place.run

    @property
    def invocation_id(self) -> str:
        """ADK's name for `flow_run_id`."""
        return self._place.run

    @property
    def user_id(self) -> str | None:
        return given_id(self._instance, "user")

    @property
    def session(self) -> Session:
        session_id = given_id(self._instance, "session") or self._place.run
        return Session(session_id, self._place.flow, self.user_id, self.state)

    @property
    def user_content(self) -> Content | None:
        """The run's input as chat content: text as it is, and any other value as JSON."""
        packed = Packed(self._replay.recorder.host.run_input())
        if is_content(type(given := self._instance.unpack(packed))) or given is None:
            return given  # type: ignore[no-any-return]
        text = given if isinstance(given, str) else json.dumps(plain(packed), ensure_ascii=False)
        return Content(role="user", parts=[Part(text=text)])

    @property
    def actions(self) -> Actions:
        return Actions(self._instance)

    @property
    def agent_name(self) -> str:
        """In a tool or an instruction, its agent's name. Elsewhere, this node's."""
        return str(json.loads(self._place.spec).get("agent") or self._instance.node.name)

    @property
    def function_call_id(self) -> str | None:
        """In a tool, an id of this call that is the same on every attempt. Elsewhere None."""
        return self.idempotency_key if json.loads(self._place.spec).get("tool") else None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            not_offered("ctx", name)

    @property
    def branch(self) -> str | None:
        return self._place.branch

    @property
    def attempt_count(self) -> int:
        return self._replay.generation.attempt

    @property
    def execution_id(self) -> str:
        return f"{self._place.run}/{self._place.path}"

    @property
    def idempotency_key(self) -> str:
        """Unique across runs, and the same on every attempt."""
        return self._instance.idempotency_key

    @property
    def output(self) -> Any:
        return self._instance.output

    @output.setter
    def output(self, value: Any) -> None:
        self._instance.set_output(value)

    @property
    def route(self) -> Any:
        return self._instance.route

    @route.setter
    def route(self, value: Any) -> None:
        self._instance.route = Event(route=value).route

    def now(self) -> dt.datetime:
        """The time in UTC. In a parent it is that of the latest result, and the same on every replay."""
        replay = self._replay
        if replay.is_parent:
            self._last_now = max(self._last_now, replay.now_ms)
        else:
            self._clock_reads += 1
            read = replay.recorder.recorded(f"now {self._clock_reads}", lambda: str(replay.recorder.host.now_ms()))
            self._last_now = int(read or 0)
        return dt.datetime.fromtimestamp(self._last_now / 1000, dt.UTC)

    def random(self) -> float:
        """The same sequence on every replay and attempt. Not for secrets."""
        return self._generator().random()

    def uuid(self) -> uuid.UUID:
        return uuid.UUID(int=self._generator().getrandbits(128), version=4)

    def _generator(self) -> Random:
        if self._random is None:
            self._random = Random(f"{self._place.nonce} {self._place.id} {self._replay.journal.epoch}")
        return self._random

    def label(self, /, **labels: str) -> None:
        """Let `find` give this execution for these labels, also if it fails. A name's latest value counts."""
        self._instance.label(labels)

    def patched(self, name: str) -> bool:
        """False if this execution passed this point before the code asked, so that it can keep its old path."""
        return self._replay.recorder.patched(name)

    @must_await
    async def sleep(self, seconds: float | dt.timedelta) -> None:
        """Wait on a durable timer, holding no slot."""
        self._replay.become_parent()
        await asyncio.sleep(seconds.total_seconds() if isinstance(seconds, dt.timedelta) else seconds)

    @overload
    async def wait_for_signal(
        self, name: str, key: str | None = None, *, schema: type[S], timeout: float | dt.timedelta | None = None
    ) -> S: ...
    @overload
    async def wait_for_signal(
        self, name: str, key: str | None = None, *, schema: Any = None, timeout: float | dt.timedelta | None = None
    ) -> Any: ...
    @must_await
    async def wait_for_signal(
        self, name: str, key: str | None = None, *, schema: Any = None, timeout: float | dt.timedelta | None = None
    ) -> Any:
        """The value of the oldest such signal that fits `schema`. The key defaults to the run's id.

        Holds no slot. Raises `TimeoutError` after `timeout` seconds.
        """
        return await wait_for_signal(self._instance, name, key, schema, timeout)

    @must_await
    async def start_run(
        self, flow: Any, input: Any = None, run_id: str | None = None, **options: Unpack[_StartOptions]
    ) -> str:
        """Start a run of its own, once, and give its id. `flow` is a flow or its name."""
        if unknown := options.keys() - _StartOptions.__annotations__:
            known = ", ".join(_StartOptions.__annotations__)
            raise TypeError(f"start_run does not take {', '.join(sorted(unknown))}. It takes run_id, {known}.")
        instance = self._instance
        name = flow if isinstance(flow, str) else instance.catalog.node(flow).name
        order = {"flow": name, "input": input, "run_id": run_id, **options}
        return str(instance.unpack((await instance.call(instance.catalog.start_run, order)).output))

    @must_await
    async def save_artifact(self, filename: str, artifact: bytes | str) -> int:
        """Gives the version, counted from 0. The name belongs to the session, or to the user if it begins `user:`."""
        if not isinstance(artifact, bytes | str):
            raise WorkflowDataError(f"An artifact is bytes or text, not a {type(artifact).__name__}")
        key, scope, versions = self._artifact(filename)
        name = Artifacts(self._instance.settings).put(
            scope, artifact.encode() if isinstance(artifact, str) else artifact
        )
        self._replay.recorder.write(key, json.dumps([*versions, [name, isinstance(artifact, str)]]))
        return len(versions)

    @must_await
    async def load_artifact(self, filename: str, version: int | None = None) -> Any:
        """What was saved, as bytes or text: the latest version unless one is named. None if there is none."""
        _, scope, versions = self._artifact(filename)
        if not versions or (version is not None and not 0 <= version < len(versions)):
            return None
        name, is_text = versions[-1 if version is None else version]
        data = Artifacts(self._instance.settings).get(scope, name)
        return data.decode() if is_text else data

    def _artifact(self, filename: str) -> tuple[str, str, list[Any]]:
        prefix = "user:" if filename.startswith("user:") else ""
        key = f"{prefix}\0{json.dumps(filename)}"
        return (
            key,
            self._place.scopes["user" if prefix else "session"],
            json.loads(self._replay.recorder.read(key) or "[]"),
        )

    @overload
    async def run_node(self, node: _Gives[T], node_input: Any = ..., **options: Unpack[_CallOptions]) -> T: ...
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
        instance = self._instance
        if instance.node.rerun_on_resume is False:
            raise ValueError(
                f"{instance.node.name} has rerun_on_resume=False, so it cannot call ctx.run_node. Remove that."
            )
        if use_as_output and instance.delegated is not None:
            raise ValueError(f"{instance.node.name} used use_as_output twice. Only one child can give its output.")
        target = instance.catalog.node(node)
        given = node_input is not NO_INPUT
        child = instance.child(target, node_input if given else None, given=given, run_id=run_id)
        if use_sub_branch or override_branch is not None:
            branch = self.branch if override_branch is None else override_branch
            child = child._replace(branch=branch, sub_branch=use_sub_branch)
        if use_as_output:
            instance.delegated = NOTHING
        result = instance.open(await self._replay.call(child, code=_RUN_NODE))
        if use_as_output:
            instance.delegated = result.output
        if raise_on_wait and result.output == NOTHING and (target.wait_for_output or target._is_flow_):
            await self._replay.stop()
        return instance.unpack(result.output)


_RUN_NODE = inspect.unwrap(Context.run_node).__code__

ToolContext = Context
