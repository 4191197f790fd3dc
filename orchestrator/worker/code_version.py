"""Tell workers that run the same code from those that may not."""

import contextlib
import hashlib
import sys
from pathlib import Path

from orchestrator.authoring.catalog import Catalog
from orchestrator.store.upkeep import library_version


def code_version(catalog: Catalog) -> str:
    """A digest of what the catalog has, and of the files that define it."""
    found = hashlib.sha256(repr((library_version(), sorted(catalog.nodes), sorted(catalog.functions))).encode())
    defined = [*catalog.functions.values(), *map(type, catalog.nodes.values())]
    modules = {str(each.__module__) for each in defined} | {path.partition(":")[0] for path in catalog.nodes}
    for name in sorted(modules):
        with contextlib.suppress(OSError):
            found.update(Path(getattr(sys.modules.get(name), "__file__", None) or "").read_bytes())
    return found.hexdigest()[:16]
