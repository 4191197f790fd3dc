"""Workers that are objects, and workers that are added to one automa after it was made."""

import dataclasses
from typing import Any

from orchestrator.authoring import instance
from orchestrator.authoring.definition import is_function
from orchestrator.authoring.nodes import BaseNode
from orchestrator.replay.awaiting import must_await
from orchestrator.styles.automa.errors import AutomaDeclarationError, AutomaRuntimeError
from orchestrator.styles.automa.interaction import Event, Feedback, InteractionFeedback
from orchestrator.styles.flow import Built, build
from orchestrator.styles.local import importable_name
from orchestrator.values.digest import dumps


class Worker(Built):
    """Subclass it with `async def arun` or `def run`, and give an object of it to `add_worker`."""

    _flow_parent_: Any = None

    @property
    def parent(self) -> Any:
        """The automa."""
        if self._flow_parent_ is None:
            raise AutomaRuntimeError(f"{type(self).__name__} has an automa only while it runs as a worker of one.")
        return self._flow_parent_

    @property
    def local_space(self) -> dict[str, Any]:
        return self.parent.get_local_space()  # type: ignore[no-any-return]

    def ferry_to(self, key: str, /, *args: Any, **kwargs: Any) -> None:
        self.parent.ferry_to(key, *args, **kwargs)

    def post_event(self, event: Event) -> None:
        self.parent.post_event(event)

    def interact_with_human(self, event: Event, **options: Any) -> InteractionFeedback:
        return self.parent.interact_with_human(event, **options)  # type: ignore[no-any-return]

    def request_feedback(self, event: Event, timeout: float | None = None, **options: Any) -> Feedback:
        return self.parent.request_feedback(event, timeout, **options)  # type: ignore[no-any-return]

    @must_await
    async def request_feedback_async(self, event: Event, timeout: float | None = None, **options: Any) -> Feedback:
        return self.request_feedback(event, timeout, **options)

    def _flow_method_(self) -> Any:
        if not (method := getattr(self, "arun", None) or getattr(self, "run", None)):
            raise AutomaDeclarationError(f"{type(self).__name__} must define `async def arun` or `def run`.")
        return method


@dataclasses.dataclass
class Edit:
    """A call that changed the graph of one object, which every machine makes again.

    Stored runs name this class by its module: it cannot move.
    """

    method: str
    key: str
    options: dict[str, Any]
    address: str | None = None
    """Of the function or class that was added, in the catalog's form."""
    setup: dict[str, Any] | None = None
    """What makes the object, if it was one."""

    @classmethod
    def adding(cls, method: str, key: str, added: Any, options: dict[str, Any]) -> "Edit":
        named = type(added) if isinstance(added, Built) else added
        is_class = isinstance(named, type) and issubclass(named, Built)
        module = (is_class or is_function(named)) and "<" not in named.__qualname__ and importable_name(named)
        if not module:
            what = added.name if isinstance(added, BaseNode) else getattr(named, "__qualname__", repr(named))
            raise AutomaDeclarationError(
                f"Other machines could not find {what}, the worker {key}. Add a function, Worker or automa whose "
                "definition is at the top level of a module, or add it in the subclass's __init__."
            )
        address = dumps({"type" if is_class else "func": f"{module}:{named.__qualname__}"})
        return cls(method, key, options, address, added._flow_setup_() if isinstance(added, Built) else None)

    def _apply_(self, automa: Any) -> None:
        """An address is looked up among the loaded flows, so this works only inside an execution."""
        added, running = [], instance.current.get()
        if self.method not in ("add_worker", "add_func_as_worker", "add_dependency", "remove_worker") or not running:
            raise AutomaRuntimeError(f"The worker {self.key} cannot be added again here.")
        if self.address:
            found = running.catalog.referred_to(self.address)
            added = [found if self.setup is None else build(found, self.setup)]
        getattr(automa, self.method)(self.key, *added, **self.options)
