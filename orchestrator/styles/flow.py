"""A flow written as a class, and the node that stands for it in the engine."""

import abc
import copy
import dataclasses
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from pydantic import BaseModel

from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.styles.changes import stored_text
from orchestrator.values.codec import Packed, fingerprint, pack, unpack

OWN = "_flow_"
"""Begins the names of the attributes that are the library's, and no part of a run."""


@dataclasses.dataclass
class Launch:
    """The input of a flow that is started from an object. JSON cannot spell one, so HTTP chooses no arguments."""

    input: Any
    setup: dict[str, Any]


class _Constructed(abc.ABCMeta):
    """Notes how each object was made, so that a worker can make it again."""

    def __call__(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        flow = cls.__new__(cls)
        for name, value in declared(cls).items():  # Else every run in a worker's process would share them.
            constant = name.isupper() or name.startswith(("__", OWN))
            if (isinstance(value, list | dict | set) or _is_record(value)) and not constant and stored_text(value):
                vars(flow)[name] = copy.deepcopy(value)
        flow.__init__(*args, **kwargs)
        flow._flow_arguments_ = {"args": list(args), "kwargs": kwargs}
        flow._flow_built_ = flow._flow_texts_()
        return flow


def _is_record(value: Any) -> bool:
    return isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


class _NodeHook:
    """`__orchestrator_node__()`, on the class and on its objects."""

    def __get__(self, flow: "Flow | None", cls: "type[Flow]") -> Callable[[], BaseNode]:
        def node() -> BaseNode:
            setup = flow._flow_setup_() if flow else None
            return cls._flow_node_()._derive_(setup=setup) if setup else cls._flow_node_()

        return node


class Built(metaclass=_Constructed):
    """An object that another machine can make again."""

    _flow_arguments_: dict[str, Any]
    _flow_built_: dict[str, str]
    """The attributes as `__init__` left them. Absent until it has returned."""
    _flow_edits_: tuple[Any, ...] = ()
    """What has been done to it since, other than to attributes. Each has `_apply_`."""

    def _flow_attributes_(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith(OWN)}

    def _flow_texts_(self) -> dict[str, str]:
        return {name: text for name, value in self._flow_attributes_().items() if (text := stored_text(value))}

    def _flow_restore_(self, fields: dict[str, Any]) -> None:
        held = vars(self)
        for name, value in fields.items():
            if stored_text(value) == self._flow_built_.get(name):
                continue
            if isinstance(value, dict) and isinstance(held.get(name), dict) and type(held[name]) is not dict:
                held[name].clear()  # A Counter or defaultdict is stored as a dict, and has to stay what it is.
                for key, item in value.items():
                    held[name][key] = item
            else:
                held[name] = value

    def _flow_setup_(self) -> dict[str, Any]:
        """What tells this object from `Class()`: the constructor's arguments, and the attributes set since."""
        name = type(self).__name__
        changed = {
            key: vars(self)[key] for key, text in self._flow_texts_().items() if text != self._flow_built_.get(key)
        }
        since = {"fields": changed, "edits": list(self._flow_edits_)}
        setup = {key: value for key, value in (self._flow_arguments_ | since).items() if value}
        what = f"Workers build {name} again, so make clients inside its __init__. What {name}(...) was given"
        copied: dict[str, Any] = unpack(pack(setup, what))
        return copied


class Flow(Built):
    _flow_timeout_: float | None = None
    _flow_cached: ClassVar["FlowNode"]

    __orchestrator_node__ = _NodeHook()

    @classmethod
    def _flow_make_node(cls, **fields: Any) -> "FlowNode":
        raise NotImplementedError

    @classmethod
    def _flow_node_(cls) -> "FlowNode":
        if "_flow_cached" not in vars(cls):
            description = " ".join((cls.__doc__ or "").strip().partition("\n\n")[0].split())
            cls._flow_cached = cls._flow_make_node(name=cls.__name__, description=description, flow_class=cls)
        return cls._flow_cached


def declared(cls: type) -> dict[str, Any]:
    """The class's members, inherited ones included, in order of definition."""
    return {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}


def build(cls: type[Built], setup: dict[str, Any]) -> Any:
    setup = copy.deepcopy(setup)
    flow = cls(*setup.get("args", ()), **setup.get("kwargs", {}))
    flow._flow_restore_(setup.get("fields", {}))
    for edit in setup.get("edits", ()):
        edit._apply_(flow)
    return flow


def _arguments_of(setup: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in setup.items() if key != "fields"}


class FlowNode(BaseNode):
    flow_class: type[Flow]
    members: dict[str, BaseNode]
    setup: dict[str, Any] | None = None

    _kind_: ClassVar[str] = "workflow"

    @property
    def _is_flow_(self) -> bool:  # type: ignore[override]
        """A base class that only holds helpers is none."""
        return bool(self.members)

    def _identity_(self) -> str:
        return f"{self.flow_class.__name__} {fingerprint(_arguments_of(self.setup or {}))}"

    def _edge_type_(self) -> None:
        """It reads more forms of input than its schema shows."""

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None]:
        given = arguments["node_input"]
        return self._run(instance, given if isinstance(given, Launch) else Launch(given, self.setup or {}))

    async def _run(self, instance: Instance, launch: Launch) -> None:
        def beginning() -> dict[str, Any]:
            flow = build(self.flow_class, launch.setup)
            # A model on the class may be configuration, and enters the history only if the run changes it.
            given = {name: stored_text(v) for name, v in declared(self.flow_class).items() if _is_record(v)}
            own = {name: vars(flow)[name] for name, text in flow._flow_texts_().items() if text != given.get(name)}
            shared = {"self": own} | self._shared(flow)
            return {"shared": shared, "timeout": flow._flow_timeout_}

        began = self._recorded(instance, "attributes", beginning)
        if began["timeout"] is not None and self.timeout is None:
            # A timeout belongs to a node, and a run starts from the class's. So the work goes one level down.
            timed = self.flow_class._flow_node_()._derive_(timeout=began["timeout"])
            instance.set_output((await instance.call(timed, launch)).output)
        else:
            await self._drive(instance, _arguments_of(launch.setup), began["shared"], launch.input)

    def _recorded(self, instance: Instance, what: str, make: Callable[[], Any]) -> Any:
        """`__init__` and default factories may give other values on each replay, so the first ones are kept."""
        text = instance.replay.recorder.recorded(what, lambda: instance.pack(make(), f"The {what} of {self.name}").text)
        return unpack(Packed(text or "null"), instance.secrets)

    def _shared(self, flow: Any) -> dict[str, Any]:
        """The first values of what the invocations share beside `self`. Raises if the flow cannot run."""
        raise NotImplementedError

    async def _drive(self, instance: Instance, setup: dict[str, Any], shared: dict[str, Any], given: Any) -> None:
        raise NotImplementedError
