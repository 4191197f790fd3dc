"""A value as a tree of JSON data. A type that JSON lacks becomes `{"$": tag, "v": content}`.

Workers of the first release may read these trees too. They ignore a key that they do not know, and hand work back when
they meet an unknown tag that has a `class`. So a key that they do not know begins with `+`, and where a value would be
wrong without that key, the tag ends with `+`.
"""

import base64
import dataclasses
import datetime as dt
import enum
import functools
import json
import logging
import math
import uuid
import zoneinfo
from collections.abc import Awaitable, Callable, Collection, Iterable
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel, RootModel, SecretStr

from orchestrator.values import instances, times
from orchestrator.values.aliases import aliases_of
from orchestrator.values.classes import class_path, loaded_class
from orchestrator.values.digest import dumps
from orchestrator.values.exceptions import Failure, Write, record, text_of
from orchestrator.values.fields import field_from_json, field_to_json
from orchestrator.values.sensitive import Secrets, sensitive_fields
from orchestrator.values.shown import WHOLE, dumps_its_own_way, shown

SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "decimal": (Decimal, str, Decimal),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "timedelta": (dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "bytes": (bytes, lambda v: base64.b64encode(v).decode(), base64.b64decode),
    "float": (float, repr, float),
    "secret": (SecretStr, SecretStr.get_secret_value, SecretStr),
}
_SCALAR_TAGS = {kind: (tag, write) for tag, (kind, write, _) in SCALARS.items()}
_COPIED = frozenset({int, float, Decimal, dt.date, dt.datetime, dt.time, dt.timedelta, uuid.UUID})


@dataclasses.dataclass(frozen=True, slots=True)
class Packed:
    """A value in its stored form. Graphs and batches pass these on without opening them."""

    text: str


class Reference(NamedTuple):
    """To a node or a function of the flows."""

    name: str
    address: str
    identity: str


class Code(Protocol):
    """The flows that a worker has loaded. Given these, a value may hold their nodes and functions."""

    def reference(self, value: Any) -> Reference | None: ...
    def referred_to(self, address: str) -> Any: ...


class Unstorable(Exception):
    def __init__(self, what: str, remedy: str | None = None) -> None:
        self.what, self.remedy = what, remedy
        self.path = self.key = ""


class Packer:
    """With `secrets`, the value is for showing too: sensitive parts are marked, and models say how they dump.

    With `canonical`, leaves out what a harmless deploy may change: order, classes' modules and defaults. Stored runs
    hold digests of that form, so it never gains a `+`.
    """

    def __init__(
        self,
        write: Write,
        secrets: Secrets | None = None,
        canonical: bool = False,
        foreign: bool = False,
        code: Code | None = None,
    ) -> None:
        self.write, self.canonical, self.foreign, self.code = write, canonical, foreign, code
        self.secrets, self.showing = secrets or Secrets(), secrets is not None
        self.seen = self.secrets.values
        self.named_tuples = 0

    def tree(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return {"$": "sensitive", "v": value} if self.seen and self.secrets.taints(value) else value
        if self.seen and kind in _COPIED and self.secrets.is_copy(value):
            return {"$": "sensitive", "v": Packer(self.write).tree(value), "+copy": True}
        if value is None or kind is int or kind is bool or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return self.items(value)
        if kind is Packed:
            return {"$": "packed", "v": value.text} if self.canonical else json.loads(value.text)
        if isinstance(value, dict):
            if all(type(key) is str and key != "$" for key in value):
                content = self.fields(value.items())
            else:
                pairs = self.items(map(list, value.items()))
                content = {"$": "map", "v": sorted(pairs, key=dumps) if self.canonical else pairs}
            if kind is dict or self.canonical or (details := instances.dict_details(value)) is None:
                return content
            return {"$": "dict+", "class": class_path(kind), "v": content, "+details": details}
        if kind in _SCALAR_TAGS:
            tag, write = _SCALAR_TAGS[kind]
            return {"$": tag, "v": write(value)}
        if kind is dt.datetime or kind is dt.time:
            return self.moment(value)
        if kind is tuple:
            return {"$": "tuple", "v": self.items(value)}
        if kind is set or kind is frozenset:
            return {"$": kind.__name__, "v": sorted(self.items(value), key=dumps)}
        return self.instance(value)

    def moment(self, value: dt.datetime | dt.time) -> Any:
        tag = type(value).__name__
        tree: dict[str, Any] = {"$": tag, "v": value.isoformat()}
        if tag == "datetime" and isinstance(value.tzinfo, zoneinfo.ZoneInfo):
            tree["zone"] = value.tzinfo.key
        if self.canonical or (not value.fold and value.tzinfo in (None, dt.UTC) and value.tzname() in (None, "UTC")):
            return tree
        if (zone := times.zone_of(value)) is None:
            raise Unstorable(
                f"a time whose zone, a {type(value.tzinfo).__qualname__}, has rules but no name",
                'Use a zone such as ZoneInfo("Europe/Berlin"), or convert the time to UTC',
            )
        if not times.is_told_by_text(value, zone):
            return tree | {"$": f"{tag}+", "class": f"datetime:{tag}", "+zone": zone, "+fold": value.fold}
        return tree | {"+zone": zone} if zone == ["dateutil.utc"] else tree

    def instance(self, value: Any) -> Any:
        cls, more = type(value), {}  # type: ignore[var-annotated]
        if self.code and (reference := self.code.reference(value)):
            return self.referring(value, reference)
        if cls is Failure:
            return {"$": "error", "v": value.dump()}
        if isinstance(value, Exception):
            if self.canonical:
                return {"$": "error", "v": [cls.__name__, text_of(value)]}
            return {"$": "error", "v": record(value, "", self.secrets, self.write).dump()}
        if isinstance(value, enum.Enum):
            if not isinstance(value, enum.Flag) and cls.__members__.get(value.name) is not value:
                raise Unstorable(f"a {cls.__qualname__} that is none of its members", "Use its value")
            tag, content = "enum", self.tree(value.value)
        elif isinstance(value, BaseModel):
            tag, content = "model", self.model(value, more)
        elif dataclasses.is_dataclass(value) and not isinstance(value, type | list | tuple | set | str | int):
            tag, content = "dataclass", self.dataclass(value, more)
        elif instances.is_named_tuple(cls):
            tag, content = "namedtuple", self.named_tuple(value, more)
        elif isinstance(value, Awaitable):
            raise Unstorable("a call that lacks its `await`")
        else:
            raise Unstorable(f"an instance of {cls.__qualname__}")
        path = class_path(cls)
        if self.canonical:  # Credit(cents=5) and Debit(cents=5) are different inputs.
            return {"$": tag, "class": path.partition(":")[2], "v": content}
        is_new = bool(more) and not more.keys().isdisjoint(("+private", "+attributes", "+fields"))
        tree = {"$": f"{tag}+" if is_new else tag, "class": path, "v": content}
        if self.foreign:
            aliases = aliases_of(cls) if tag != "enum" else None
            tree |= {"+foreign" if is_new else "foreign": True} | ({"+aliases": [*aliases.items()]} if aliases else {})
        elif (found := loaded_class(path)) is None or (tag == "namedtuple" and found is not cls):
            raise Unstorable(f"an instance of {cls.__qualname__}, a class that is not at the top level of a module,")
        return tree | more

    def referring(self, value: Any, reference: Reference) -> Any:
        if not self.canonical:
            return {"$": "code+", "class": f"code:{reference.name}", "v": reference.name, "+at": reference.address}
        try:  # The first release stored a node that holds only data as any other model, and its digest has that form.
            return Packer(self.write, canonical=True).tree(value)
        except Unstorable:
            return {"$": "code", "v": reference.identity}

    def model(self, value: BaseModel, more: dict[str, Any]) -> Any:
        """Gives the fields, and adds to `more` what a reader has to know of them."""
        model = type(value)
        declared, extra = model.__pydantic_fields__, value.__pydantic_extra__ or {}
        held = {name: value.__dict__[name] for name in declared if name in value.__dict__}
        if self.canonical:
            held = {name: item for name, item in held.items() if not _is_default(declared[name], item)}
            return self.model_fields(model, held | extra, more)
        if unset := (held.keys() | extra.keys()) - value.__pydantic_fields_set__:
            more["unset"] = sorted(unset)
        if isinstance(value, RootModel):
            more["root"] = True
        others = instances.attributes(value, declared) if len(value.__dict__) > len(held) else {}
        like_fields = {name: item for name, item in extra.items() if name in held}
        content = self.model_fields(model, held | extra | held if extra else held, more)
        if model.__pydantic_post_init__ or others or like_fields:
            private = self.attributes(value, instances.changed_privates(value), more)
            if private or others or like_fields or instances.has_post_init(model):
                more["+private"] = private
                more |= {"+attributes": self.attributes(value, others, more)} if others else {}
                more |= {"+extra": self.fields(like_fields.items())} if like_fields else {}
        if model.__pydantic_generic_metadata__["origin"] is RootModel:  # The first release fails to build one.
            more["+private"] = {}
        if model.__pydantic_generic_metadata__["args"] and (arguments := instances.type_arguments(model)):
            more["+of"] = arguments
        if self.showing and dumps_its_own_way(model):
            self.show(value, extra | held, more)
        return content

    def model_fields(self, model: type[BaseModel], held: dict[str, Any], more: dict[str, Any]) -> Any:
        """A field that we cannot store is stored as pydantic writes it, if pydantic reads that back.

        The first release stored a field with a named tuple that way, and so its digest has that form.
        """
        tried: set[str] = set()
        marked, declared = sensitive_fields(model), model.__pydantic_fields__
        while True:
            before = self.named_tuples
            try:
                content = self.fields(held.items(), marked)
            except Unstorable as error:
                if error.key not in declared or (data := field_to_json(model, error.key, held[error.key])) is None:
                    raise
                as_json = {error.key: data}
            else:
                as_json = {}
                for name in sorted(held.keys() & declared.keys() - tried) if self.named_tuples > before else ():
                    tried.add(name)
                    if (data := self.with_named_tuple(model, name, held[name])) is not None:
                        as_json[name] = data
                if not as_json:
                    return content
            held, self.named_tuples = held | as_json, before
            more["json"] = [name for name in held if name in as_json or name in more.get("json", ())]

    def with_named_tuple(self, model: type[BaseModel], name: str, value: Any) -> Any:
        probe = Packer(self.write, canonical=True)
        probe.tree(value)
        if not probe.named_tuples or (data := field_to_json(model, name, value)) is None:
            return None
        return data if self.canonical or repr(field_from_json(model, name, data)) == repr(value) else None

    def dataclass(self, value: Any, more: dict[str, Any]) -> Any:
        cls: type = type(value)
        declared = {field.name: field for field in dataclasses.fields(value)}
        held = {name: getattr(value, name) for name in declared if hasattr(value, name)}
        if self.canonical:
            return self.fields((name, item) for name, item in held.items() if not _is_default(declared[name], item))
        content = self.fields(held.items())
        if others := self.attributes(value, instances.attributes(value, declared), more):
            more["+attributes"] = others
        if self.showing and dumps_its_own_way(cls):
            self.show(value, held, more)
        return content

    def named_tuple(self, value: Any, more: dict[str, Any]) -> Any:
        self.named_tuples += 1
        pairs = list(zip(value._fields, value, strict=True))
        if self.canonical:
            return self.fields(pairs)
        more["+fields"] = list(value._fields)
        if others := self.attributes(value, instances.attributes(value, ()), more):
            more["+attributes"] = others
        return list(self.fields(pairs).values())

    def attributes(self, value: Any, held: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
        """A lock or a client stays behind, unless its reader would get the class's value in its place."""
        found: dict[str, Any] = {}
        for name, item in held.items():
            before = self.named_tuples
            try:
                found |= self.fields([(name, item)])
            except (Unstorable, RecursionError):
                if not name.startswith("_") and name in dir(type(value)) and not _is_slot(type(value), name):
                    raise
                _warn(type(value).__qualname__, name)
                more.setdefault("+behind", []).append(name)
            self.named_tuples = before
        return found

    def show(self, value: Any, held: dict[str, Any], more: dict[str, Any]) -> None:
        how = shown(value, held)
        marked = sensitive_fields(type(value)) if isinstance(value, BaseModel) else ()
        if WHOLE in how.replaced:
            tree = self.tree(how.replaced[WHOLE])
            # A serializer of the whole may put a sensitive field anywhere, in any form.
            more["+as"] = {"$": "sensitive", "v": tree} if marked and not _keeps_keys(tree, held, marked) else tree
            return
        if how.hidden:
            more["+hide"] = how.hidden
        if how.replaced:
            more["+show"] = self.fields(how.replaced.items(), marked)
        if how.renamed:
            more["+rename"] = list(how.renamed.items())

    def items(self, values: Iterable[Any]) -> list[Any]:
        found: list[Any] = []
        try:
            found.extend(map(self.tree, values))
        except Unstorable as error:
            error.path = f"[{len(found)}]{error.path}"
            raise
        return found

    def fields(self, pairs: Iterable[tuple[str, Any]], marked: Collection[str] = ()) -> Any:
        found = {}
        for key, value in sorted(pairs, key=lambda pair: pair[0]) if self.canonical else pairs:
            try:
                found[key] = self.tree(value)
            except Unstorable as error:
                error.path, error.key = f"[{key!r}]{error.path}", key
                raise
            if not self.canonical and (key in marked or key in self.secrets.names):
                self.secrets.remember(value)
                found[key] = {"$": "sensitive", "v": found[key]}
        return {"$": "map", "v": [list(pair) for pair in found.items()]} if "$" in found else found


def _keeps_keys(tree: Any, held: dict[str, Any], marked: Collection[str]) -> bool:
    """Whether each sensitive field stands under its own name, and is marked there."""
    names = [name for name in held if name in marked]
    return isinstance(tree, dict) and all(
        isinstance(tree.get(name), dict) and tree[name].get("$") == "sensitive" for name in names
    )


def _is_slot(cls: type, name: str) -> bool:
    return any(name in vars(base).get("__slots__", ()) for base in cls.__mro__)


@functools.cache
def _warn(cls: str, name: str) -> None:
    logging.getLogger("orchestrator").warning(
        "%s.%s cannot be stored, so it stays behind when a %s is.", cls, name, cls
    )


def _is_default(field: Any, value: Any) -> bool:
    empty = field.default_factory in (list, dict, set) and not value
    return empty or (type(value) is type(field.default) and bool(value == field.default))
