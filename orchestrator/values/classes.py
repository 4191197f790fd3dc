"""Name a class, and find it again among the modules that are already loaded."""

import sys


def class_path(cls: type) -> str:
    generic = getattr(cls, "__pydantic_generic_metadata__", None)
    cls = (generic and generic["origin"]) or cls
    return f"{cls.__module__}:{cls.__qualname__}"


def loaded_class(path: str) -> type | None:
    """Looks in `__dict__` only, so that a module's `__getattr__` cannot import anything."""
    module, _, qualname = path.partition(":")
    found: object = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None
