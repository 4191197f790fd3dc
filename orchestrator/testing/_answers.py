"""Answers and signals that are written down before a run waits for them."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from orchestrator.client.models import Request, SignalWait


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


@dataclasses.dataclass(frozen=True)
class ScriptedSignal:
    name: str
    value: Any
    key: str | None


class AnswerScript:
    def __init__(self, answers: Iterable[ScriptedAnswer] = (), signals: Iterable[ScriptedSignal] = ()) -> None:
        self.answers, self.signals = list(answers), list(signals)

    def next_signal(self, waits: Iterable[SignalWait]) -> tuple[str, Any, str] | None:
        """The name, value and key of the earliest signal that a wait is for. Uses it up."""
        for wait in waits:
            for index, signal in enumerate(self.signals):
                if signal.name == wait.name and signal.key in (None, wait.key):
                    del self.signals[index]
                    return wait.name, signal.value(wait) if callable(signal.value) else signal.value, wait.key
        return None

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
