"""Names that the libraries which we follow have, and we do not."""

from collections.abc import Mapping
from typing import NoReturn


def refuse_import(module: str, name: str, remedies: Mapping[str, str]) -> NoReturn:
    """For a module's `__getattr__`. A key of `remedies` is one name, or several with spaces between them."""
    for names, remedy in remedies.items():
        if name in names.split():
            raise ImportError(f"{module} does not offer {name}. {remedy}.")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
