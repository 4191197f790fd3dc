"""Test your own flows on a real Redis and the real engine, inside the test's process."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.testing._crashes import CrashReport, Trial
    from orchestrator.testing._harness import Harness

__all__ = ["CrashReport", "Harness", "Trial"]

if not TYPE_CHECKING:
    # pytest loads `plugin` in every project that has orchestrator installed, so the engine is imported at first use.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{'_harness' if name == 'Harness' else '_crashes'}"), name)
