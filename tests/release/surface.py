"""Everything that a user's program can depend on, one line each. Run this module to write surface.txt afresh."""

import dataclasses
import enum
import importlib
import inspect
from pathlib import Path

import typer.main
from pydantic import BaseModel

from orchestrator import cli
from orchestrator.settings import Settings
from orchestrator.store.protocol import keys

LISTING = Path(__file__).with_name("surface.txt")
MODULES = [f"orchestrator{part}" for part in ("", ".steps", ".automa", ".testing", ".batchfiles", ".celery")]


def signature(function):
    """Without annotations, and with only the plain defaults, since the rest print differently from run to run."""
    found = inspect.signature(function)

    def bare(parameter):
        plain = parameter.default is parameter.empty or isinstance(parameter.default, str | int | float | None)
        return parameter.replace(annotation=parameter.empty, default=parameter.default if plain else ...)

    shown = found.replace(parameters=map(bare, found.parameters.values()), return_annotation=found.empty)
    return str(shown).replace("Ellipsis", "...") + (
        " async" if inspect.iscoroutinefunction(inspect.unwrap(function)) else ""
    )


def members(name, cls):
    if issubclass(cls, BaseException):
        yield f"{name} is {', '.join(base.__name__ for base in cls.__bases__)}"
    if issubclass(cls, BaseModel):
        yield from (f"{name}.{field}" for field in cls.model_fields)
    elif dataclasses.is_dataclass(cls):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(cls) if not field.name.startswith("_"))
    elif issubclass(cls, enum.Enum):
        yield from (f"{name}.{member}" for member in cls.__members__)
    for owner in reversed(cls.__mro__):
        for label, member in vars(owner).items() if owner.__module__.startswith("orchestrator") else ():
            if label.startswith(("_", "model_")) and (label != "__init__" or name.endswith("Context")):
                continue
            member = getattr(member, "__func__", member)
            if isinstance(member, property):
                yield f"{name}.{label}"
            elif inspect.isfunction(member):
                yield f"{name}.{label}{signature(getattr(cls, label))}"


def python_names():
    for module in map(importlib.import_module, MODULES):
        for label in module.__all__:
            name, value = f"{module.__name__}.{label}", getattr(module, label)
            yield name + signature(value) if inspect.isfunction(value) else name
            if isinstance(value, type):
                yield from members(name, value)


def commands(command, path):
    yield path
    yield from (f"{path} {option}" for parameter in command.params for option in parameter.opts)
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")


def routes():
    from orchestrator.web.app import create_app

    for path, methods in create_app(None, Settings()).openapi()["paths"].items():
        yield from (f"{method.upper()} {path}" for method in methods)


def surface():
    settings = [f"ORCHESTRATOR_{name.upper()}" for name in Settings.model_fields]
    celery = [f"task {keys.START_TASK} on {keys.INBOUND_QUEUE}", f"task {keys.EXECUTE_TASK} on {keys.DEFAULT_QUEUE}"]
    lines = [*python_names(), *commands(typer.main.get_command(cli.app), "$ orchestrator"), *routes()]
    return sorted({*lines, *settings, *celery})


if __name__ == "__main__":
    LISTING.write_text("\n".join(surface()) + "\n")
