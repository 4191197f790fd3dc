"""The names under which a model's fields are read."""

import functools
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel

Path = tuple[str | int, ...]


class ModelFields(dict[str, Any]):
    """A model's fields by name, where its class is not at hand. `aliases` lets another class find them."""

    aliases: dict[str, str]

    def __init__(self, fields: dict[str, Any], aliases: dict[str, str]) -> None:
        super().__init__(fields)
        self.aliases = aliases


def input_paths(cls: type) -> dict[str, list[Path]]:
    """For each field of a model or pydantic dataclass that is not read by its own name, where it is read from."""
    return _input_paths(cls) if getattr(cls, "__pydantic_complete__", False) else _input_paths.__wrapped__(cls)


@functools.cache
def _input_paths(cls: Any) -> dict[str, list[Path]]:
    config = cls.model_config if issubclass(cls, BaseModel) else getattr(cls, "__pydantic_config__", {})
    found = {}
    for name, field in getattr(cls, "__pydantic_fields__", {}).items() if config.get("validate_by_alias", True) else ():
        alias = field.validation_alias or field.alias or name
        choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
        paths = [tuple(choice.path) if isinstance(choice, AliasPath) else (choice,) for choice in choices]
        if paths != [(name,)]:
            found[name] = paths
    return found


def aliases_of(cls: type) -> dict[str, str]:
    return {name: str(paths[0][0]) for name, paths in input_paths(cls).items() if len(paths[0]) == 1}


def as_input(cls: type, fields: dict[str, Any]) -> dict[str, Any]:
    """Fields by name, put where the class reads them."""
    paths = input_paths(cls)
    found = {name: item for name, item in fields.items() if name not in paths}
    for name in paths.keys() & fields.keys():
        _put(found, paths[name][0], fields[name])
    return found


def _put(holder: Any, path: Path, item: Any) -> Any:
    if not path:
        return item
    step = path[0]
    if isinstance(step, str):
        holder = holder if isinstance(holder, dict) else {}
        holder[step] = _put(_copy(holder.get(step)), path[1:], item)
    else:
        holder = holder if isinstance(holder, list) else []
        holder += [None] * ((step + 1 if step >= 0 else -step) - len(holder))
        holder[step] = _put(_copy(holder[step]), path[1:], item)
    return holder


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, dict | list) else value
