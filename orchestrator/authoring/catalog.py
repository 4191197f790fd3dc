"""The code that a worker has loaded, and the addresses by which records name it.

An address is JSON:
  {"flow": name}                          a flow
  {"ref": "module:variable"}              a node at the top level of a module
  {"part": label, "of": address}          a node that another holds
  {"copy": address, "with": fields}       `node(other, ...)`
  {"class": "module:Name", "with": fields}  anything else, built again from its fields
  {"func": "module:name"}                 a function
  {"type": "module:Name"}                 a class

A spec has the address under "node", or under "limited" (see worker/needs.py). Resolving one looks things up among
what `load` found. It never imports.
"""

import contextlib
import functools
import itertools
import json
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from orchestrator.authoring import modules
from orchestrator.authoring.convert import is_model, json_schema
from orchestrator.authoring.decorator import as_node
from orchestrator.authoring.definition import Definition, is_function
from orchestrator.authoring.function import FunctionNode
from orchestrator.authoring.limits import Limit, one_of_each
from orchestrator.authoring.nodes import START, BaseNode, members
from orchestrator.authoring.outputs import output_warnings
from orchestrator.authoring.starting import StartRun
from orchestrator.authoring.undo import Undoer
from orchestrator.authoring.workflow import Workflow, flow_input_type
from orchestrator.errors import MissingCodeError, WorkflowDataError
from orchestrator.replay.loop import order_as_completed
from orchestrator.settings import Settings
from orchestrator.store.protocol.records import LimitRule
from orchestrator.values.classes import class_path, loaded_class
from orchestrator.values.codec import Packed, first_form, pack, unpack
from orchestrator.values.digest import digest, dumps
from orchestrator.values.packer import Reference
from orchestrator.values.sensitive import sensitive_fields

_PLAIN_TYPES = (bool, int, float, str, bytes, list, dict)
_order_as_completed = functools.cache(order_as_completed)


class Catalog:
    def __init__(self, loaded: Iterable[ModuleType]) -> None:
        self.flows: dict[str, dict[str, BaseNode]] = {}
        """By name, then by where they stand. A name with two entries cannot be started."""
        self.sensitive: set[str] = set()
        self.queues: set[str] = set()
        """Every queue that a node names."""
        self.nodes: dict[str, BaseNode] = {"START": START}
        self.functions: dict[str, Any] = {}
        self.start_run, self.undoer = StartRun(), Undoer()
        """The library's own nodes. Records name their classes, which therefore have to be loaded."""
        self._paths: dict[Any, str] = {}
        self._types: set[type] = set(_PLAIN_TYPES)
        self._wrapped: dict[Any, BaseNode] = {}
        self._key = object()
        self.resolve = functools.lru_cache(maxsize=4096)(self._resolve_spec)
        START._memo_[self._key] = {"ref": "START"}
        # Python lists a module after those that it imports. So a node's address is where it is defined, and does
        # not change when another module begins or ceases to import it.
        order = {name: position for position, name in enumerate(list(sys.modules))}
        loaded = sorted(loaded, key=lambda module: order.get(module.__name__, len(order)))
        self._modules = {module.__name__ for module in loaded}
        found = [
            (f"{module.__name__}:{label}", value)
            for module in loaded
            for name, held in list(vars(module).items())
            if not name.startswith("__")
            for label, value in members(name, held)
        ]
        for path, value in found:
            self._register(path, value)
        defined = [(path, node) for path, node in self.nodes.items() if node._memo_[self._key] == {"ref": path}]
        for _, together in itertools.groupby(defined, lambda pair: pair[0].partition(":")[0]):
            self._tell_apart(together)
        for name, flows in self.flows.items():  # `node(flow, ...)` under the same name is no second flow.
            originals = list(flows.values())
            self.flows[name] = {p: f for p, f in flows.items() if f._memo_.get("origin", [None])[0] not in originals}
        self._shadowed = self._offer_root_agents()
        for node in list(self.nodes.values()):
            self._adopt(node)
        self.limits = self._declared_limits(found)

    @classmethod
    def load(cls, names: Iterable[str]) -> "Catalog":
        """Import the named modules, and every module of those that are packages."""
        _order_as_completed()
        return cls(modules.load(list(names)))

    def _register(self, path: str, value: Any) -> None:
        if is_function(value):
            self._allow(value, path)
        elif isinstance(value, type):
            self._types.add(value)
            if is_model(value):
                self._note_model(value, set())
            for member in vars(value).values():
                if isinstance(member, staticmethod) and path.partition(":")[0] == value.__module__:
                    self._allow(member.__func__, path)
            if hasattr(value, "__orchestrator_node__") and not value.__module__.startswith("orchestrator."):
                self._register(path, as_node(value))
        elif isinstance(value, BaseNode) and value is not START:
            self.nodes[path] = value
            if self._key not in value._memo_:
                value._memo_[self._key] = {"ref": path}
                if value._is_flow_:
                    self.flows.setdefault(value.name, {})[path] = value

    def _offer_root_agents(self) -> list[str]:
        """Any node in a variable `root_agent` is a flow, as in ADK. Gives those whose name a workflow has taken."""
        taken = set(self.flows)
        roots = {node: path for path, node in self.nodes.items() if path.endswith(":root_agent") and not node._is_flow_}
        for node, path in roots.items():
            if node.name not in taken:
                self.flows.setdefault(node.name, {})[path] = node
        return [path for node, path in roots.items() if node.name in taken]

    def _declared_limits(self, found: list[tuple[str, Any]]) -> dict[str, LimitRule]:
        held = [(f"the node {node.name}", value) for node in self._all_nodes() for _, value in members("", node.limits)]
        declared = [(place, value) for place, value in found + held if isinstance(value, Limit)]
        for _, limit in declared:
            for function in filter(None, (limit.key, limit.cost)):
                self._allow(function, f"{limit.name}.{function.__name__}")
        return {name: limit._rule_() for name, limit in sorted(one_of_each(declared).items())}

    def _note_model(self, model: type[BaseModel], seen: set[Any]) -> None:
        self.sensitive |= sensitive_fields(model)
        kinds = [field.annotation for field in model.model_fields.values()]
        while kinds:
            kinds += getattr(kind := kinds.pop(), "__args__", ())
            if is_model(kind) and kind not in seen:
                seen.add(kind)
                self._note_model(kind, seen)  # type: ignore[arg-type]

    def _allow(self, function: Any, other_path: str) -> None:
        path = f"{function.__module__}:{function.__qualname__}"
        if self.functions.setdefault(path, function) is not function:
            self.functions[path := other_path] = function
        self._paths.setdefault(function, path)

    def _tell_apart(self, labelled: Iterable[tuple[str, BaseNode]]) -> None:
        """Of nodes that stand together and share a name and class, all but the first are known by their label too."""
        first: dict[tuple[str, str], BaseNode] = {}
        for label, node in labelled:
            if "origin" not in node._memo_ and first.setdefault((node.name, node._identity_()), node) is not node:
                node._memo_.setdefault((self._key, "label"), label)

    def _adopt(self, node: BaseNode) -> None:
        """Give the nodes that `node` holds an address, and allow the functions that it holds."""
        self.queues.update(filter(None, [node.queue]))
        for name, value in node:
            for label, held in members(name, value):
                if is_function(held):
                    self._allow(held, f"{node.name}.{label}")
                elif isinstance(held, type):
                    self._types.add(held)
        parts = [(label, part) for label, part in node._parts_().items() if self._key not in part._memo_]
        self._tell_apart(parts)
        for label, part in parts:
            if self._key not in part._memo_:
                part._memo_[self._key] = {"part": label, "of": self._describe(node)}
                self._adopt(part)

    def _all_nodes(self) -> list[BaseNode]:
        nodes = list(dict.fromkeys(self.nodes.values()))
        seen = set(nodes)
        for node in nodes:
            nodes += (parts := set(node._parts_().values()) - seen)
            seen |= parts
        return nodes

    def warm_up(self, settings: Settings, serves: Callable[[str | None], bool]) -> None:
        """For the nodes whose queue the worker `serves`."""
        for node in self._all_nodes():
            if serves(node.queue):
                with contextlib.suppress(Exception):  # The node meets it again when it runs, and reports it then.
                    node._warm_up_(settings)

    @functools.cached_property
    def warnings(self) -> list[str]:
        """What is wrong with the flows, though they load."""
        return [
            *(f"{clash(name, found)}: neither can be started." for name, found in self.flows.items() if len(found) > 1),
            *(f"{path} cannot be started, since a workflow has its name. Rename one." for path in self._shadowed),
            *output_warnings(self._all_nodes(), self.functions.values()),
        ]

    def flow(self, name: str) -> BaseNode:
        found = self.flows.get(name, {})
        if len(found) != 1:
            raise MissingCodeError(clash(name, found) if found else f"There is no flow named {name!r}")
        return next(iter(found.values()))

    def announcements(self) -> dict[str, dict[str, Any]]:
        """What clients, which have no code, are told of each flow."""
        told = {}
        for name, found in self.flows.items():
            flow, *others = found.values()
            told[name] = {
                "description": flow.description,
                "outline": flow._outline_(),
                "input_schema": json_schema(flow_input_type(flow)),
                "preview": flow.preview if isinstance(flow, Workflow) else None,
                "display": flow.display.model_dump() if isinstance(flow, Workflow) and flow.display else {},
            } | ({"problem": clash(name, found)} if others else {})
        return told

    def node(self, node_like: Any) -> BaseNode:
        if not is_function(node_like):
            return as_node(node_like)
        if node_like not in self._wrapped:
            self._wrapped[node_like] = as_node(node_like)
        return self._wrapped[node_like]

    def address(self, node: BaseNode, given: bool, schema: str | None) -> tuple[str, str]:
        """The spec that a child's record holds, and the identity that its call is matched by."""
        memo, key = node._memo_, (self._key, given, schema)
        if key not in memo:
            # The first release cannot read this form, so its workers hand the node back.
            address = self._describe(node) if node._undo_() is None else {"with_undo": "", "of": self._describe(node)}
            spec = dumps({"node": address, "name": node.name, "given": given, "schema": schema})
            memo[key] = spec, digest(node.name, node._identity_(), str(node.parallel_worker), self._original(node))
        return memo[key]  # type: ignore[no-any-return]

    def reference(self, value: Any) -> Reference | None:
        if isinstance(value, BaseNode):
            return Reference(value.name, dumps(self._describe(value)), self.address(value, False, None)[1])
        if callable(value) and is_function(value) and value in self._paths:
            return Reference(value.__name__, dumps(self._describe(value)), self._paths[value])
        return None

    def referred_to(self, address: str) -> Any:
        return self._build(json.loads(address))

    def _original(self, node: BaseNode) -> str:
        """What sets a node apart from others of its name and class. Options such as `timeout` do not."""
        while "origin" in node._memo_:
            node = node._memo_["origin"][0]
        if isinstance(node, FunctionNode):
            return self._paths.get(node.func, "")
        if self._key not in node._memo_:  # Built inside a parent, so its fields are as good as input.
            return dumps(json.loads(dumps(self._describe(node)), object_hook=_in_first_form))
        return f"{node.name} {node._memo_.get((self._key, 'label'), '')}"

    def _describe(self, value: Any) -> Any:
        if isinstance(value, BaseNode):
            if self._key in value._memo_:
                return value._memo_[self._key]
            if "origin" in value._memo_:
                original, changed = value._memo_["origin"]
                return {"copy": self._describe(original), "with": self._fields(value, changed)}
        if isinstance(value, Definition) and self._findable(type(value)):
            return {"class": class_path(type(value)), "with": self._fields(value, sorted(value.model_fields_set))}
        if is_function(value):
            if value not in self._paths:
                raise WorkflowDataError(
                    f"Workers cannot find the function {value.__module__}.{value.__qualname__}. Define it at the top "
                    "level of a module of the flows' package, or import it there by name."
                )
            return {"func": self._paths[value]}
        if isinstance(value, type) and self._findable(value):
            if not self._may_name(value):
                raise WorkflowDataError(f"Import {value.__qualname__} by name into a module of the flows' package.")
            return {"type": class_path(value)}
        if type(value) in (list, tuple):
            return {type(value).__name__: [self._describe(item) for item in value]}
        if type(value) is dict:
            return {"dict": [[self._describe(key), self._describe(item)] for key, item in value.items()]}
        return {"value": pack(value, "A node that is built inside a parent, not at the top level of a module,").text}

    def _findable(self, cls: type) -> bool:
        if loaded_class(class_path(cls)) is None:
            raise WorkflowDataError(f"Workers cannot find {cls.__qualname__}. Define it at the top level of a module.")
        return True

    def _may_name(self, cls: type) -> bool:
        """A node may call a class that it holds, so being loaded is not enough."""
        return cls in self._types or cls.__module__ in self._modules or issubclass(cls, BaseException)

    def _fields(self, value: Definition, names: Iterable[str]) -> dict[str, Any]:
        return {name: self._describe(getattr(value, name)) for name in names}

    def _resolve_spec(self, spec: str) -> tuple[BaseNode, bool, Any]:
        """The node, whether it was given an input, and the state schema that it inherits."""
        fields = json.loads(spec)
        node = self._build(fields.get("limited") or fields["node"])
        if not isinstance(node, BaseNode):
            raise MissingCodeError("A record names something that is not a node")
        if fields.get("name", node.name) != node.name:  # As when a list of nodes has been put in another order.
            raise MissingCodeError(f"The code has {node.name} in the place of the node {fields['name']}")
        return node, fields.get("given", False), fields.get("schema") and self._build({"type": fields["schema"]})

    def _build(self, address: dict[str, Any]) -> Any:
        form, content = next(iter(address.items()))
        fields = {name: self._build(item) for name, item in address.get("with", {}).items()}
        match form:
            case "flow":
                return self.flow(content)
            case "value":
                return unpack(Packed(content))
            case "list" | "tuple":
                return (list if form == "list" else tuple)(map(self._build, content))
            case "dict":
                return {self._build(key): self._build(item) for key, item in content}
            case "copy":
                return self._adopted(self._build(content)._derive_(**fields))
            case "with_undo":
                return self._build(address["of"])
            case "part":
                found = self._build(address["of"])._parts_().get(content)
            case "class":
                cls = loaded_class(content)
                found = self._adopted(cls(**fields)) if cls and issubclass(cls, Definition) else None
            case "type":
                cls = loaded_class(content)
                found = cls if cls and self._may_name(cls) else None
            case _:
                found = {"ref": self.nodes, "func": self.functions}.get(form, {}).get(content)
        if found is None:
            kind = {"func": "function", "type": "class"}.get(form, "node")
            raise MissingCodeError(f"The code has no {kind} {content}")
        return found

    def _adopted(self, built: Any) -> Any:
        if isinstance(built, BaseNode):
            self._adopt(built)
        return built


def _in_first_form(address: dict[str, Any]) -> dict[str, Any]:
    return {"value": first_form(address["value"])} if isinstance(address.get("value"), str) else address


def clash(name: str, places: Iterable[str]) -> str:
    return f"Two flows are named {name!r} ({' and '.join(places)}). Rename one"
