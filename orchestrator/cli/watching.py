"""Notice that the flows' code has been saved."""

import contextlib
import sys
from pathlib import Path

from orchestrator.settings import Settings, flow_modules


class SourceWatch:
    """Make it once the flows are loaded. It covers their packages, and what they import from the current folder."""

    def __init__(self, settings: Settings) -> None:
        packages = [sys.modules[name.partition(".")[0]] for name in flow_modules(settings)]
        self._folders = [Path(folder) for package in packages for folder in getattr(package, "__path__", ())]
        loaded = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
        self._files = {
            Path(file)
            for name, file in loaded.items()
            if file and (name in flow_modules(settings) or (name.partition(".")[0] != "orchestrator" and _is_own(file)))
        }
        self._seen = self._look()

    def changed(self) -> list[Path]:
        """The files that have been saved, added or removed since the last call."""
        before, self._seen = self._seen, self._look()
        return sorted({path for path, _ in before.items() ^ self._seen.items()})

    def _look(self) -> dict[Path, int]:
        found = {}
        for path in self._files.union(*(folder.rglob("[!.]*.py") for folder in self._folders)):
            with contextlib.suppress(OSError):
                found[path] = path.stat().st_mtime_ns
        return found


def _is_own(file: str) -> bool:
    return Path(file).is_relative_to(Path.cwd()) and not Path(file).is_relative_to(sys.prefix)
