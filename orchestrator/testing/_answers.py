"""Answers that are written down before their questions are asked."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from orchestrator.client.models import Request


@dataclasses.dataclass(frozen=True)
class Line:
    value: Any
    to: str | Callable[[Request], bool] | None
    by: str | None
    times: int | None

    def fits(self, request: Request) -> bool:
        if self.to is None or callable(self.to):
            return self.to is None or self.to(request)
        names = [step.partition("@")[0] for step in request.node.split("/")[1:]]
        return self.to in request.message or self.to in names or self.to in request.roles


class Script:
    def __init__(self, lines: Iterable[Line] = ()) -> None:
        self.lines = list(lines)

    def next_answer(self, requests: Iterable[Request]) -> tuple[str, Any, str | None] | None:
        """The oldest request that a line fits, with the earliest such line's value and person. Uses the line up."""
        for request in requests:
            for index, line in enumerate(self.lines):
                if line.fits(request):
                    if line.times == 1:
                        del self.lines[index]
                    elif line.times:
                        self.lines[index] = dataclasses.replace(line, times=line.times - 1)
                    return request.id, line.value(request) if callable(line.value) else line.value, line.by
        return None
