"""Answers that are written down before their questions are asked."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from orchestrator.client.models import Request


@dataclasses.dataclass(frozen=True)
class ScriptedAnswer:
    value: Any
    to: str | Callable[[Request], bool] | None
    by: str | None
    times: int | None

    def fits(self, request: Request) -> bool:
        if self.to is None or callable(self.to):
            return self.to is None or self.to(request)
        names = [step.partition("@")[0] for step in request.node.split("/")[1:]]
        return self.to in request.message or self.to in names or self.to in request.roles


class AnswerScript:
    def __init__(self, answers: Iterable[ScriptedAnswer] = ()) -> None:
        self.answers = list(answers)

    def next_answer(self, requests: Iterable[Request]) -> tuple[str, Any, str | None] | None:
        """The oldest request that an answer fits, with the earliest such answer's value and person. Uses it up."""
        for request in requests:
            for index, answer in enumerate(self.answers):
                if answer.fits(request):
                    if answer.times == 1:
                        del self.answers[index]
                    elif answer.times:
                        self.answers[index] = dataclasses.replace(answer, times=answer.times - 1)
                    return request.id, answer.value(request) if callable(answer.value) else answer.value, answer.by
        return None
