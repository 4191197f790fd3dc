"""Child processes that end with their parent, even if it is killed."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_MONITOR = str(Path(__file__).with_name("child_monitor.py"))


@dataclass(frozen=True)
class Child:
    name: str
    log: Path | None
    monitor: "subprocess.Popen[bytes]"

    @property
    def exit_code(self) -> int | None:
        """None while it runs."""
        return self.monitor.poll()

    def last_words(self, lines: int = 15) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:]) if self.log else ""


class Children:
    """A group of processes. At its end each gets SIGTERM, and after `grace_seconds` SIGKILL with all it started."""

    def __init__(self, grace_seconds: float = 30) -> None:
        self._grace_seconds = grace_seconds
        self._children: list[Child] = []

    def start(
        self, name: str, command: Sequence[str], *, env: Mapping[str, str] | None = None, log: Path | None = None
    ) -> Child:
        """`env` adds to this process's environment. Output goes to `log`, or else where this process's goes."""
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600) if log else None
        try:
            # In a session of its own, Ctrl-C reaches only the parent, which then stops its children in good order.
            monitor = subprocess.Popen(
                [sys.executable, "-I", "-S", _MONITOR, str(self._grace_seconds), *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env={**os.environ, **(env or {})},
                start_new_session=True,
            )
        finally:
            if output is not None:
                os.close(output)
        child = Child(name, log, monitor)
        self._children.append(child)
        return child

    def stop(self, child: Child) -> None:
        """Tell one to end, without waiting for that. It no longer counts as `ended`."""
        assert child.monitor.stdin
        child.monitor.stdin.close()

    def ended(self) -> list[Child]:
        wanted = [child for child in self._children if child.monitor.stdin and not child.monitor.stdin.closed]
        return [child for child in wanted if child.exit_code is not None]

    def close(self) -> None:
        for child in self._children:
            if child.monitor.stdin:
                child.monitor.stdin.close()
        for child in self._children:
            child.monitor.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
