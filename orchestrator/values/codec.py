"""Typed values as stored text, and back."""

import dataclasses
import datetime as dt
import enum
import json
from collections.abc import Collection, Iterable
from typing import Any

from pydantic import BaseModel

from orchestrator.errors import MissingCodeError, WorkflowDataError
from orchestrator.values import instances, times
from orchestrator.values.aliases import ModelFields
from orchestrator.values.classes import loaded_class
from orchestrator.values.digest import digest, dumps, too_many_digits
from orchestrator.values.exceptions import Failure, rebuild
from orchestrator.values.fields import field_from_json
from orchestrator.values.packer import SCALARS, Code, Packer, Unstorable
from orchestrator.values.packer import Packed as Packed
from orchestrator.values.sensitive import MASK, Secrets

_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset, "map": dict}
_MOMENTS: dict[str, Any] = {"datetime": dt.datetime, "time": dt.time, "datetime+": dt.datetime, "time+": dt.time}
REMEDY = (
    "Use plain data, a module-level pydantic model, dataclass, named tuple or enum, or one of Decimal, date, time, "
    "datetime, timedelta, UUID, bytes, tuple and set"
)
NOTHING = Packed("null")


def pack(
    value: Any, what: str, secrets: Secrets | None = None, *, foreign: bool = False, code: Code | None = None
) -> Packed:
    """`what` names the value in an error. A `foreign` value's classes may be unknown to its reader.

    Give `secrets` for a value that people may see. Without them, `plain` gives a model's fields as they are.
    """
    if type(value) is Packed:
        return value
    return Packed(_text(Packer(both_forms, secrets, foreign=foreign, code=code), value, what))


def _text(packer: Packer, value: Any, what: str) -> str:
    try:
        return dumps(packer.tree(value))
    except Unstorable as error:
        place = f" at {error.path}" if error.path else ""
        problem = f"it holds {error.what}{place}. {error.remedy or REMEDY}"
    except RecursionError:
        problem = "it contains itself or is nested too deeply"
    except ValueError as error:
        if "integer string conversion" not in str(error):
            raise
        problem = too_many_digits()
    raise WorkflowDataError(f"{what} cannot be stored: {problem}.")


def first_form(text: str) -> str:
    """The text that the first release wrote for the same value. Take a digest of this, never of the text itself."""
    return dumps(json.loads(text, object_hook=_without_additions)) if ',"+' in text else text


def _without_additions(tree: dict[str, Any]) -> Any:
    if "$" not in tree or "+fields" in tree or "+at" in tree:  # It could not store a named tuple, or code.
        return tree
    if tree["$"] == "dict+" or "+copy" in tree:
        return tree["v"]
    tag = tree["$"].removesuffix("+")
    kept = {key.replace("+foreign", "foreign"): item for key, item in tree.items()} | {"$": tag}
    return {key: item for key, item in kept.items() if key[0] != "+" and not (key == "class" and tag in _MOMENTS)}


def both_forms(value: Any) -> tuple[str, str | None]:
    """The stored text, and one that the first release can read, if there is one."""
    text = pack(value, "An attribute").text
    first = first_form(text)
    return text, None if '"+fields":' in first else first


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


def fingerprint(value: Any, code: Code | None = None) -> str:
    """Equal for values that mean the same. The value must be one that `pack` takes."""
    if type(value) is Packed:
        return digest(value.text)
    return digest(_text(Packer(both_forms, canonical=True, code=code), value, "A value"))


def unpack(packed: Packed, secrets: Secrets | None = None, code: Code | None = None) -> Any:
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
        return code.referred_to(tree["+at"]) if code and "+at" in tree else _build(tree)

    return json.loads(packed.text, object_hook=build)


def opened(text: str) -> Any:
    return unpack(Packed(text))


def _build(tree: dict[str, Any]) -> Any:
    tag, content = tree["$"], tree["v"]
    if tag in SCALARS:
        return SCALARS[tag][2](content)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](content)
    if tag == "sensitive":
        return content
    if tag == "error":
        return rebuild(Failure.load(content), opened)
    if tag in _MOMENTS:
        moment = _MOMENTS[tag].fromisoformat(content)
        if "+zone" in tree:
            return times.in_zone(moment, tree["+zone"], tree.get("+fold", 0))
        return moment.astimezone(times.named_zone(tree["zone"])) if "zone" in tree else moment
    return _instance(tag.removesuffix("+"), content, tree)


def _instance(tag: str, content: Any, tree: dict[str, Any]) -> Any:
    cls: Any = loaded_class(tree.get("class", ""))
    if tag == "dict":
        return instances.build_dict(cls, content, tree["+details"])
    if cls and tag == "model" and issubclass(cls, BaseModel):
        cls = instances.with_arguments(cls, tree["+of"]) if "+of" in tree else cls
        for name in content.keys() & cls.model_fields.keys() & set(tree["json"]) if "json" in tree else ():
            content[name] = field_from_json(cls, name, content[name])
        return instances.build_model(cls, content, tree)
    if cls and tag == "dataclass" and dataclasses.is_dataclass(cls):
        return instances.build_dataclass(cls, content, tree.get("+attributes", {}))
    if cls and tag == "namedtuple" and instances.is_named_tuple(cls):
        fields = dict(zip(tree["+fields"], content, strict=True))
        return instances.build_named_tuple(cls, fields, tree.get("+attributes", {}))
    if cls and tag == "enum" and issubclass(cls, enum.Enum):
        for member in cls:
            if member.value == content:
                return member
        if issubclass(cls, enum.Flag):
            return cls(content)
    if tree.get("foreign") or tree.get("+foreign"):
        if "root" in tree:
            return content["root"]
        return ModelFields(content, dict(tree["+aliases"])) if "+aliases" in tree else content
    wanted = f"{tree.get('class')}" + (f" with the value {content!r}" if tag == "enum" else "")
    raise MissingCodeError(f"A recorded value needs the {tag} {wanted}, which is not loaded")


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
            if tag != "map":
                return _as_shown(tree) if len(tree) > 3 else content
            tree = {key if isinstance(key, str) else dumps(key): item for key, item in content}
        if has_surrogates:  # pydantic cannot write a key with a lone one, and one such key would break a whole page.
            tree = {key.encode(errors="backslashreplace").decode(): item for key, item in tree.items()}
        return {key: MASK if key in mask else item for key, item in tree.items()} if mask else tree

    return json.loads(packed.text, object_hook=flatten if mask or has_surrogates or '"$"' in packed.text else None)


def _as_shown(tree: dict[str, Any]) -> Any:
    content = tree["v"]
    if "+as" in tree or "root" in tree:
        return tree["+as"] if "+as" in tree else content["root"]
    if tree.keys().isdisjoint(("+hide", "+show", "+rename")):
        return content
    hidden, names = tree.get("+hide", ()), dict(tree.get("+rename", ()))
    return {names.get(key, key): item for key, item in (content | tree.get("+show", {})).items() if key not in hidden}
