"""An object that each invocation makes anew, such as a resource, and the changes to it that follow the run."""

from collections.abc import Collection
from typing import Any

from orchestrator.styles.changes import stored_text
from orchestrator.styles.flow import OWN


class Kept:
    """A list, dict or set counts whole, and an object of the flows' own classes by its storable attributes.

    Only what differs from the new object is stored. A library's client is left alone: it may hold credentials.
    """

    def __init__(self, made: Any, packages: Collection[str], changed: dict[str, Any]) -> None:
        self._made = made
        self._whole = isinstance(made, list | dict | set)
        self._own = type(made).__module__.partition(".")[0] in packages and hasattr(made, "__dict__")
        self._before = {name: stored_text(value) for name, value in self._parts().items() if name not in changed}
        if self._whole and changed:
            made.clear()
            if isinstance(made, dict):
                dict.update(made, changed["items"])  # A Counter's own would add.
            else:
                (made.extend if isinstance(made, list) else made.update)(changed["items"])
        elif changed:
            vars(made).update(changed)

    def _parts(self) -> dict[str, Any]:
        if self._whole:
            return {"items": self._made}
        return {name: v for name, v in vars(self._made).items() if not name.startswith(OWN)} if self._own else {}

    def changed(self) -> dict[str, Any]:
        """A part that could be stored and no longer can is among them, so that storing it fails aloud."""
        texts = {name: stored_text(value) for name, value in self._parts().items()}
        return {name: value for name, value in self._parts().items() if texts[name] != self._before.get(name)}
