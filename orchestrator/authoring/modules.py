"""Find and import the modules that hold the flows."""

import importlib
import importlib.machinery
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Collection
from pathlib import Path
from types import ModuleType

from orchestrator.errors import OrchestratorError


def load(names: Collection[str]) -> list[ModuleType]:
    """Gives every loaded module of the names' top-level packages."""
    prefer_current_folder(names)
    _set_up_django()
    for name in names:
        _import_all(name)
    packages = _packages(names)
    return [module for name, module in list(sys.modules.items()) if name.partition(".")[0] in packages]


def prefer_current_folder(names: Collection[str]) -> None:
    if sys.path[:1] != [os.getcwd()]:
        sys.path.insert(0, os.getcwd())
    for package in _packages(names) - sys.modules.keys():
        _prefer_local_folder(package)


def places(names: Collection[str]) -> str:
    """Where the loaded modules lie. In a wrong folder, these are the examples that come with this package."""
    found = (sys.modules[name] for name in names)
    return ", ".join(next(iter(getattr(each, "__path__", ())), each.__file__ or each.__name__) for each in found)


def _set_up_django() -> None:
    """Its models cannot be imported before that, and Celery would see to it only after the flows have been."""
    if os.environ.get("DJANGO_SETTINGS_MODULE") and importlib.util.find_spec("django"):
        apps = importlib.import_module("django.apps").apps
        if not apps.ready and not apps.loading:
            importlib.import_module("django").setup()


def _packages(names: Collection[str]) -> set[str]:
    return {name.partition(".")[0] for name in names}


def _prefer_local_folder(package: str) -> None:
    """Python would let an installed package, such as our own `flows`, hide a folder without an `__init__.py`."""
    folder = Path(package).resolve()
    found = importlib.util.find_spec(package) if any(folder.glob("*.py")) else None
    if found and found.origin and not (folder / "__init__.py").exists() and not folder.with_suffix(".py").exists():
        spec = importlib.machinery.ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = importlib.util.module_from_spec(spec)


def _import_all(name: str) -> None:
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise OrchestratorError(
            f"There is no module {name!r} to load flows from. Run this in the folder that holds it, "
            "or name your modules in ORCHESTRATOR_FLOWS."
        ) from None
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if not child.name.startswith(("__", "test_")) and child.name not in ("tests", "conftest"):
            _import_all(f"{name}.{child.name}")
