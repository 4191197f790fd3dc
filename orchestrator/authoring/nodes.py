"""The node classes that users subclass, and the join."""

import functools
import types
from collections.abc import AsyncIterator, Coroutine
from typing import Any, ClassVar, Self

from pydantic import BaseModel, Field, PrivateAttr, field_validator, model_validator

from orchestrator.authoring.context import Context
from orchestrator.authoring.convert import convert
from orchestrator.authoring.definition import Definition, is_function, require_module_level
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.limits import Limit, Limits
from orchestrator.authoring.retry import RetryConfig
from orchestrator.errors import LimitError, StateSchemaError, WorkflowDataError
from orchestrator.settings import Settings
from orchestrator.values.failures import after_the_body

# Not any callable: a record can name a class, and must not be able to have it called.
_CONFIRMATIONS = (bool, types.FunctionType, types.MethodType, functools.partial)


class BaseNode(Definition):
    """Subclass it with fields of your own and an async generator `_run_impl`.

    Names of the form `_hook_` are the interface between a kind of node and the engine. They are not public.
    """

    name: str
    description: str = ""
    rerun_on_resume: bool | None = None
    wait_for_output: bool = False
    retry_config: RetryConfig | None = None
    timeout: float | None = Field(default=None, gt=0, le=100 * 365 * 86400)
    input_schema: Any = None
    output_schema: Any = None
    state_schema: type[BaseModel] | None = None
    parallel_worker: bool = False
    max_parallel_workers: int | None = Field(default=None, ge=1)
    return_exceptions: bool = False
    require_confirmation: Any = False
    undo: Any = None
    queue: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_.-]{1,100}$")
    threaded: bool = False
    limits: Limits = ()

    _kind_: ClassVar[str] = "node"
    _is_flow_: ClassVar[bool] = False
    _users_fields_: ClassVar[frozenset[str]] = frozenset()
    """Options that came after the first release, and that a subclass declares with a meaning of its own."""
    _memo_: dict[Any, Any] = PrivateAttr(default_factory=dict)
    """What has been worked out about this very object. A copy starts without it."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        if not cls.__module__.startswith("orchestrator."):
            cls._users_fields_ |= {"undo", "threaded"}.intersection(cls.__annotations__)

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __copy__(self) -> Self:
        copy = super().__copy__()
        copy._memo_ = {}
        return copy

    @field_validator("name")
    @classmethod
    def _name_is_identifier(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError(f"the name {name!r} must be a Python identifier, such as 'check_order'")
        return name

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if not self.parallel_worker and (self.max_parallel_workers or self.return_exceptions):
            raise ValueError("max_parallel_workers and return_exceptions need parallel_worker=True")
        if not isinstance(self.require_confirmation, _CONFIRMATIONS):
            raise ValueError("require_confirmation is True, False or a function of the node's arguments")
        if self.threaded and not self._is_plain_function_() and "threaded" not in self._users_fields_:
            raise ValueError("threaded=True is for a plain `def` function. An async one overlaps as it is")
        if is_function(undo := self._undo_()):
            require_module_level(undo)
        elif not (undo is None or isinstance(undo, BaseNode) or hasattr(undo, "__orchestrator_node__")):
            raise ValueError("undo is a node, or a function at the top level of a module, that takes an `Undo`")
        if self.queue == "orchestrator.inbound":
            raise ValueError("the queue orchestrator.inbound is for starting runs: choose another name")
        return self

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncIterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define `async def _run_impl(self, *, ctx, node_input)`")
        yield

    # What the engine asks of a node.

    def _arguments_(self, instance: Instance) -> dict[str, Any]:
        return {
            "node_input": instance.argument(
                "", self.input_schema, instance.input(), parse_text=instance.place.depth <= 1
            )
        }

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None] | None:
        """Run to the end and give None, or give the coroutine that does."""
        return emit_all(instance, self._run_impl(ctx=Context(instance), **arguments))

    def _received_(self, instance: Instance, arguments: dict[str, Any]) -> Any:
        """The input as the body gets it."""
        return arguments.get("node_input", instance.place.input)

    def _output_type_(self) -> Any:
        return self.output_schema

    def _input_type_(self) -> Any:
        return self.input_schema

    def _edge_type_(self) -> Any:
        """What an edge into this node is sure to be read as."""
        return self._input_type_()

    def _identity_(self) -> str:
        """With the name, what makes two calls calls of the same node."""
        return type(self).__name__

    def _may_be_parent_(self) -> bool:
        return True

    def _is_plain_function_(self) -> bool:
        """Whether its body is users' code that never awaits."""
        return False

    def _blocks_(self) -> bool:
        """Whether it needs a pool process to itself."""
        return not self.parallel_worker and not self._in_thread_() and self._is_plain_function_()

    def _in_thread_(self) -> bool:
        return self.threaded and not self.parallel_worker and "threaded" not in self._users_fields_

    def _undo_(self) -> Any:
        return None if "undo" in self._users_fields_ else self.undo

    def _own_retry_(self) -> RetryConfig | None:
        return None if self.parallel_worker else self.retry_config

    def _own_timeout_(self) -> float | None:
        return None if self.parallel_worker else self.timeout

    def _own_limits_(self) -> list[Limit]:
        """A subclass may have a field of its own by this name."""
        if not self.limits or self.parallel_worker:
            return []
        return [limit for _, limit in members("", self.limits) if isinstance(limit, Limit)]

    def _warm_up_(self, settings: Settings) -> None:
        """Do, before a worker's pool forks, what would slow the first execution."""

    def _parts_(self) -> dict[str, "BaseNode"]:
        """The nodes that this one holds, under labels that are the same in every process."""
        return {
            label: held for name, value in self for label, held in members(name, value) if isinstance(held, BaseNode)
        }

    def _outline_(self) -> dict[str, Any]:
        nodes = [{"name": "START", "kind": "start"}, {"name": self.name, "kind": self._kind_}]
        return {"nodes": nodes, "edges": [{"source": "START", "target": self.name, "label": None}]}

    def _derive_(self, **changes: Any) -> Self:
        """A checked copy, which another process finds by way of the original."""
        copy = self.model_copy(update=changes)
        for name, value in changes.items():
            self.__pydantic_validator__.validate_assignment(copy, name, value)
        copy._memo_["origin"] = (self, tuple(changes))
        return copy


def members(label: str, value: Any) -> list[tuple[str, Any]]:
    """The value itself, or the items of a list, tuple or dict."""
    if isinstance(value, dict):
        return [(f"{label}[{key}]", item) for key, item in value.items() if isinstance(key, str | int)]
    if isinstance(value, list | tuple):
        return [(f"{label}[{index}]", item) for index, item in enumerate(value)]
    return [(label, value)]


def emit(instance: Instance, item: Any) -> None:
    """Take what a body has returned or yielded."""
    try:
        instance.emit(item)
    except StateSchemaError:
        raise
    except (WorkflowDataError, LimitError) as error:  # In an event's state, or in a request.
        raise after_the_body(error, instance.node.name) from None


async def emit_all(instance: Instance, items: Any) -> None:
    if hasattr(items, "__aiter__"):
        try:
            async for item in items:
                emit(instance, item)
        finally:
            await items.aclose()
    else:
        emit(instance, await items)


class Node(BaseNode):
    """Subclass it with fields of your own and an async generator `run_node_impl`."""

    async def run_node_impl(self, *, ctx: Context, node_input: Any) -> AsyncIterator[Any]:
        raise NotImplementedError(
            f"{type(self).__name__} must define `async def run_node_impl(self, *, ctx, node_input)`"
        )
        yield

    def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncIterator[Any]:
        return self.run_node_impl(ctx=ctx, node_input=node_input)


class JoinNode(BaseNode):
    """Waits for all its predecessors, and outputs `{predecessor's name: output}`."""

    _kind_: ClassVar[str] = "join"

    def _arguments_(self, instance: Instance) -> dict[str, Any]:
        if self.input_schema is None:
            return {"node_input": instance.place.input}
        return {"node_input": {name: convert(self.input_schema, value) for name, value in instance.input().items()}}

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> None:
        instance.set_output(arguments["node_input"])

    def _input_type_(self) -> Any:
        return None


START = BaseNode(name="__START__")
