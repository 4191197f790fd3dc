"""`node()`."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any, Literal, Protocol, TypedDict, TypeVar, Unpack, overload

from orchestrator.authoring.events import Event, RequestInput
from orchestrator.authoring.function import FunctionNode
from orchestrator.authoring.limits import Limit
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.retry import RetryConfig

T = TypeVar("T")
N = TypeVar("N", bound=BaseNode)
_Untyped = Event | RequestInput | Iterator[Any] | AsyncIterator[Any] | Awaitable[Event | RequestInput]


class Options(TypedDict, total=False):
    name: str | None
    rerun_on_resume: bool | None
    retry_config: RetryConfig | None
    timeout: float | None
    max_parallel_workers: int | None
    return_exceptions: bool
    auth_config: None
    require_confirmation: bool | Callable[..., bool] | None
    parameter_binding: Literal["state", "node_input"]
    queue: str | None
    undo: Any
    threaded: bool
    limits: Sequence[Limit]


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[..., _Untyped], /) -> FunctionNode[Any]: ...
    @overload
    def __call__(self, function: Callable[..., Awaitable[T]], /) -> FunctionNode[T]: ...
    @overload
    def __call__(self, function: Callable[..., T], /) -> FunctionNode[T]: ...


def as_node(node_like: Any) -> BaseNode:
    """A class or object of another style takes part by way of its `__orchestrator_node__()`."""
    if isinstance(node_like, BaseNode):
        return node_like
    if hook := getattr(node_like, "__orchestrator_node__", None):
        return hook()  # type: ignore[no-any-return]
    if not callable(node_like) or isinstance(node_like, type):
        raise ValueError(f"{node_like!r} is not a node. Use a function, a Workflow, an Agent or a BaseNode instance.")
    return FunctionNode(func=node_like)


@overload
def node(*, parallel_worker: Literal[True], **options: Unpack[Options]) -> Callable[[Any], FunctionNode[list[Any]]]: ...  # type: ignore[overload-overlap]
@overload
def node(*, parallel_worker: bool = False, **options: Unpack[Options]) -> _Decorator: ...
@overload
def node(node_like: Any, *, parallel_worker: Literal[True], **options: Unpack[Options]) -> BaseNode: ...
@overload
def node(node_like: N, *, parallel_worker: bool = False, **options: Unpack[Options]) -> N: ...
@overload
def node(node_like: Callable[..., _Untyped], **options: Unpack[Options]) -> FunctionNode[Any]: ...
@overload
def node(node_like: Callable[..., Awaitable[T]], **options: Unpack[Options]) -> FunctionNode[T]: ...
@overload
def node(node_like: Callable[..., T], **options: Unpack[Options]) -> FunctionNode[T]: ...
@overload
def node(node_like: Any, *, parallel_worker: bool = False, **options: Unpack[Options]) -> BaseNode: ...
def node(node_like: Any = None, **options: Any) -> Any:
    """Make a function a node, or give a copy of a node with other options."""
    known = {*Options.__annotations__, "parallel_worker"}
    if unknown := options.keys() - known:
        raise TypeError(f"node() does not take {', '.join(sorted(unknown))}. It takes: {', '.join(sorted(known))}.")
    if options.get("auth_config") is not None:
        raise TypeError("auth_config is not supported. Read credentials from the worker's environment inside the node.")
    if node_like is None:
        return lambda decorated: node(decorated, **options)
    changes = {name: value for name, value in options.items() if value is not None}
    if callable(node_like) and not hasattr(node_like, "__orchestrator_node__") and not isinstance(node_like, type):
        return FunctionNode(func=node_like, **changes)
    return as_node(node_like)._derive_(**changes)
