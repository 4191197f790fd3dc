"""Typed values as JSON. A type that JSON lacks becomes `{"$": tag, "v": content}`."""

import base64
import dataclasses
import datetime as dt
import enum
import json
import math
import uuid
import zoneinfo
from collections.abc import Awaitable, Callable, Collection, Iterable
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel, SecretStr

from orchestrator.errors import MissingCodeError, WorkflowDataError
from orchestrator.values.classes import class_path, loaded_class
from orchestrator.values.digest import digest, dumps
from orchestrator.values.fields import field_from_json, field_to_json
from orchestrator.values.sensitive import MASK, Secrets, sensitive_fields

_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "decimal": (Decimal, str, Decimal),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda v: dt.timedelta(*v)),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "bytes": (bytes, lambda v: base64.b64encode(v).decode(), base64.b64decode),
    "float": (float, repr, float),
    "secret": (SecretStr, SecretStr.get_secret_value, SecretStr),
}
_SCALAR_TAGS = {kind: (tag, write) for tag, (kind, write, _) in _SCALARS.items()}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset, "map": dict}
_REMEDY = (
    "Use plain data, a module-level pydantic model, dataclass or enum, or one of Decimal, date, time, datetime, "
    "timedelta, UUID, bytes, tuple and set"
)


@dataclasses.dataclass(frozen=True, slots=True)
class Packed:
    """A value in its stored form. Graphs and batches pass these on without opening them."""

    text: str


NOTHING = Packed("null")


class _Unstorable(Exception):
    def __init__(self, what: str) -> None:
        self.what = what
        self.path = self.key = ""


class _Packer:
    """With `canonical`, leaves out what a harmless deploy may change: order, classes' modules and defaults."""

    def __init__(self, secrets: Secrets | None = None, canonical: bool = False, foreign: bool = False) -> None:
        self.secrets, self.canonical, self.foreign = secrets or Secrets(), canonical, foreign

    def tree(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return {"$": "sensitive", "v": value} if self.secrets.values and self.secrets.taints(value) else value
        if value is None or kind is int or kind is bool or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return self.items(value)
        if kind is Packed:
            return {"$": "packed", "v": value.text} if self.canonical else json.loads(value.text)
        if isinstance(value, dict):
            if all(type(key) is str and key != "$" for key in value):
                return self.fields(value.items())
            pairs = self.items(map(list, value.items()))
            return {"$": "map", "v": sorted(pairs, key=dumps) if self.canonical else pairs}
        if kind in _SCALAR_TAGS:
            tag, write = _SCALAR_TAGS[kind]
            return {"$": tag, "v": write(value)}
        if kind is dt.datetime:
            zone = {"zone": value.tzinfo.key} if isinstance(value.tzinfo, zoneinfo.ZoneInfo) else {}
            return {"$": "datetime", "v": value.isoformat()} | zone
        if kind is tuple:
            return {"$": "tuple", "v": self.items(value)}
        if kind is set or kind is frozenset:
            return {"$": kind.__name__, "v": sorted(self.items(value), key=dumps)}
        return self.instance(value)

    def instance(self, value: Any) -> Any:
        extra: dict[str, Any] = {}
        if isinstance(value, Exception):
            from orchestrator.values.failures import capture  # An error's attributes are values in turn.

            failure = capture(value, "", self.secrets)
            return {"$": "error", "v": [type(value).__name__, failure.text] if self.canonical else failure.dump()}
        if isinstance(value, enum.Enum):
            tag, content = "enum", self.tree(value.value)
        elif isinstance(value, BaseModel):
            tag, content = "model", self.model(value, extra)
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [
                f for f in dataclasses.fields(value) if not (self.canonical and _is_default(f, getattr(value, f.name)))
            ]
            tag, content = "dataclass", self.fields((f.name, getattr(value, f.name)) for f in fields)
        elif isinstance(value, Awaitable):
            raise _Unstorable("a call that lacks its `await`")
        else:
            raise _Unstorable(f"an instance of {type(value).__qualname__}")
        path = class_path(type(value))
        if self.canonical:  # Credit(cents=5) and Debit(cents=5) are different inputs.
            return {"$": tag, "class": path.partition(":")[2], "v": content}
        if self.foreign:
            return {"$": tag, "class": path, "v": content, "foreign": True} | extra
        if loaded_class(path) is None:
            raise _Unstorable(
                f"an instance of {type(value).__qualname__}, a class that is not at the top level of a module,"
            )
        return {"$": tag, "class": path, "v": content} | extra

    def model(self, value: BaseModel, extra: dict[str, Any]) -> Any:
        """Gives the fields, and adds to `extra` what a reader has to know of them."""
        model = type(value)
        held = {name: value.__dict__[name] for name in model.model_fields if name in value.__dict__}
        if self.canonical:
            held = {name: item for name, item in held.items() if not _is_default(model.model_fields[name], item)}
        elif unset := held.keys() - value.model_fields_set:
            extra["unset"] = sorted(unset)
        if isinstance(value, RootModel):
            extra["root"] = True
        while True:
            try:
                return self.fields((held | (value.model_extra or {})).items(), sensitive_fields(model))
            except _Unstorable as error:
                if error.key not in held or (data := field_to_json(model, error.key, held[error.key])) is None:
                    raise
                held[error.key] = data
                extra.setdefault("json", []).append(error.key)

    def items(self, values: Iterable[Any]) -> list[Any]:
        found: list[Any] = []
        try:
            found.extend(map(self.tree, values))
        except _Unstorable as error:
            error.path = f"[{len(found)}]{error.path}"
            raise
        return found

    def fields(self, pairs: Iterable[tuple[str, Any]], marked: Collection[str] = ()) -> Any:
        found = {}
        for key, value in sorted(pairs, key=lambda pair: pair[0]) if self.canonical else pairs:
            try:
                found[key] = self.tree(value)
            except _Unstorable as error:
                error.path, error.key = f"[{key!r}]{error.path}", key
                raise
            if not self.canonical and (key in marked or key in self.secrets.names):
                self.secrets.remember(value)
                found[key] = {"$": "sensitive", "v": found[key]}
        return {"$": "map", "v": [list(pair) for pair in found.items()]} if "$" in found else found


def _is_default(field: Any, value: Any) -> bool:
    empty = field.default_factory in (list, dict, set) and not value
    return empty or (type(value) is type(field.default) and bool(value == field.default))


def pack(value: Any, what: str, secrets: Secrets | None = None, *, foreign: bool = False) -> Packed:
    """`what` names the value in an error. A `foreign` value's classes may be unknown to its reader."""
    if type(value) is Packed:
        return value
    try:
        return Packed(dumps(_Packer(secrets, foreign=foreign).tree(value)))
    except _Unstorable as error:
        place = f" at {error.path}" if error.path else ""
        raise WorkflowDataError(f"{what} cannot be stored: it holds {error.what}{place}. {_REMEDY}.") from None
    except RecursionError:
        raise WorkflowDataError(f"{what} cannot be stored: it contains itself or is nested too deeply.") from None


def marked_sensitive(value: Any) -> Packed:
    return Packed(f'{{"$":"sensitive","v":{pack(value, "A sensitive value").text}}}')


def pack_list(items: Iterable[Packed]) -> Packed:
    return Packed(f"[{','.join(item.text for item in items)}]")


def split_list(packed: Packed) -> list[Packed] | None:
    """The items of a packed list, or None for any other value."""
    text = packed.text
    if text.startswith('{"$":"sensitive"') and isinstance(items := json.loads(text)["v"], list):
        return [Packed(dumps({"$": "sensitive", "v": item})) for item in items]
    return [Packed(dumps(item)) for item in json.loads(text)] if text.startswith("[") else None


def fingerprint(value: Any) -> str:
    """Equal for values that mean the same. The value must be one that `pack` takes."""
    return digest(value.text if type(value) is Packed else dumps(_Packer(canonical=True).tree(value)))


def unpack(packed: Packed, secrets: Secrets | None = None) -> Any:
    """A fresh copy of the value, so that no two readers share one."""
    seen = secrets or Secrets()
    if not seen.names and '"$"' not in packed.text:
        return json.loads(packed.text)

    def build(tree: dict[str, Any]) -> Any:
        if "$" not in tree:
            for name in seen.names.intersection(tree):
                seen.remember(tree[name])
            return tree
        if tree["$"] in ("sensitive", "secret"):
            seen.remember(tree["v"])
        return _build(tree)

    return json.loads(packed.text, object_hook=build)


def _build(tree: dict[str, Any]) -> Any:
    tag, content = tree["$"], tree["v"]
    if tag in _SCALARS:
        return _SCALARS[tag][2](content)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](content)
    if tag == "sensitive":
        return content
    if tag == "error":
        from orchestrator.values.failures import Failure, restore

        return restore(Failure.load(content))
    if tag == "datetime":
        moment = dt.datetime.fromisoformat(content)
        return moment.astimezone(zoneinfo.ZoneInfo(tree["zone"])) if "zone" in tree else moment
    cls: Any = loaded_class(tree["class"])
    if cls and tag == "model" and issubclass(cls, BaseModel):
        for name in content.keys() & cls.model_fields.keys() & set(tree["json"]) if "json" in tree else ():
            content[name] = field_from_json(cls, name, content[name])
        return cls.model_construct(content.keys() - tree.get("unset", ()), **_by_alias(cls, content))
    if cls and tag == "dataclass" and dataclasses.is_dataclass(cls):
        return _dataclass(cls, content)
    if cls and tag == "enum" and issubclass(cls, enum.Enum):
        for member in cls:
            if member.value == content:
                return member
        if issubclass(cls, enum.Flag):
            return cls(content)
    if tree.get("foreign"):
        return content
    wanted = f"{tree['class']}" + (f" with the value {content!r}" if tag == "enum" else "")
    raise MissingCodeError(f"A recorded value needs the {tag} {wanted}, which is not loaded")


def _by_alias(model: type[BaseModel], content: dict[str, Any]) -> dict[str, Any]:
    """`model_construct` prefers aliases, and one field's alias may be another's name."""
    fields = model.model_fields
    return {(fields[name].alias if name in fields else None) or name: item for name, item in content.items()}


def _dataclass(cls: Any, content: dict[str, Any]) -> Any:
    value = object.__new__(cls)
    for field in dataclasses.fields(cls):
        if field.name in content:
            object.__setattr__(value, field.name, content[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(value, field.name, field.default)
    return value


def plain(packed: Packed, mask: Collection[str] | None = None) -> Any:
    """Plain JSON data, for readers without the classes. With `mask`, hides marked values and those field names."""

    has_surrogates = "\\ud" in packed.text

    def flatten(tree: dict[str, Any]) -> Any:
        if "$" in tree:
            tag, content = tree["$"], tree["v"]
            if tag in ("sensitive", "secret") and mask is not None:
                return MASK
            if tag == "error":
                return {"error": json.loads(content)["summary"]}
            if tag == "timedelta":
                return dt.timedelta(*content).total_seconds()
            if "root" in tree:
                return content["root"]
            if tag != "map":
                return content
            tree = {key if isinstance(key, str) else dumps(key): item for key, item in content}
        if has_surrogates:  # pydantic cannot write a key with a lone one, and one such key would break a whole page.
            tree = {key.encode(errors="backslashreplace").decode(): item for key, item in tree.items()}
        return {key: MASK if key in mask else item for key, item in tree.items()} if mask else tree

    return json.loads(packed.text, object_hook=flatten if mask or has_surrogates or '"$"' in packed.text else None)
