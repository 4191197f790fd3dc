"""Name a class in a record, and find it again among the modules that are already loaded."""

import sys

STORED_MODULES = {
    "orchestrator.styles.steps": "orchestrator.steps._",
    "orchestrator.styles.automa": "orchestrator.automa._",
}
"""Records name the library's classes by where they stood when they were released. A package that moves is listed
here with the prefix that its modules had. `tests/release/stored_names.txt` holds every such name."""


def stored_module(module: str) -> str:
    package, _, name = module.rpartition(".")
    return STORED_MODULES[package] + name if package in STORED_MODULES else module


def class_path(cls: type) -> str:
    generic = getattr(cls, "__pydantic_generic_metadata__", None)
    cls = (generic and generic["origin"]) or cls
    return f"{stored_module(cls.__module__)}:{cls.__qualname__}"


def loaded_class(path: str) -> type | None:
    """Looks in `__dict__` only, so that a module's `__getattr__` cannot import anything."""
    module, _, qualname = path.partition(":")
    for package, prefix in STORED_MODULES.items():
        if module.startswith(prefix):
            module = f"{package}.{module.removeprefix(prefix)}"
    found: object = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None
