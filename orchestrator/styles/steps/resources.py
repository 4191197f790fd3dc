"""What a step is given beside events: `Annotated[T, Resource(factory)]`."""

import dataclasses
import inspect
import json
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

from orchestrator.authoring.convert import convert
from orchestrator.styles.invocation import Invocation
from orchestrator.styles.steps.errors import WorkflowValidationError


@dataclasses.dataclass(frozen=True)
class Resource:
    """Made anew for each step. With `cache`, what the run's earlier steps have changed in it is put back."""

    factory: Callable[..., Any]
    cache: bool = True


@dataclasses.dataclass(frozen=True)
class ResourceConfig:
    """A JSON file on the workers, or the part of it at a dotted path, as the annotated type."""

    config_file: str
    path_selector: str | None = None
    label: str | None = None
    description: str | None = None


Need = tuple[Any, Resource | ResourceConfig]


def needs_of(function: Any, names: dict[str, Any] | None = None) -> dict[str, Need]:
    """By parameter, with the annotated type."""
    function = inspect.getattr_static(function, "__init__") if isinstance(function, type) else function
    hints = typing.get_type_hints(function, localns=names, include_extras=True) if inspect.isroutine(function) else {}
    return {
        name: (hint.__origin__, mark)
        for name, hint in hints.items()
        for mark in getattr(hint, "__metadata__", ())
        if isinstance(mark, Resource | ResourceConfig)
    }


class Resources:
    """Those of one invocation."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._made: dict[Resource, Any] = {}

    async def given(self, needs: dict[str, Need], within: tuple[Resource, ...] = ()) -> dict[str, Any]:
        return {
            name: _read(kind, source) if isinstance(source, ResourceConfig) else await self._make(source, within)
            for name, (kind, source) in needs.items()
        }

    async def _make(self, resource: Resource, within: tuple[Resource, ...]) -> Any:
        factory = resource.factory
        name = getattr(factory, "__qualname__", "")
        if resource in within:
            raise WorkflowValidationError(f"The resource {name} needs itself.")
        if resource not in self._made:
            made = factory(**await self.given(needs_of(factory), (*within, resource)))
            self._made[resource] = made = await made if inspect.isawaitable(made) else made
            if resource.cache and name and "<" not in name:
                self._invocation.keep(f"{factory.__module__}:{name}", made)
        return self._made[resource]


def _read(kind: Any, source: ResourceConfig) -> Any:
    try:
        data = json.loads(Path(source.config_file).read_bytes())
        for key in source.path_selector.split(".") if source.path_selector else ():
            data = data[key]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise WorkflowValidationError(
            f"The worker cannot read {source.path_selector or 'JSON'} from {source.config_file}: {error!r}. "
            "Put the file where the workers run."
        ) from None
    return convert(kind, data)
