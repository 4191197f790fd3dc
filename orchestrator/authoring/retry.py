"""When to try a failed node again."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from orchestrator.authoring.definition import Definition
from orchestrator.values.failures import body_has_run

_Errors = Annotated[
    list[str | type[BaseException]] | None, BeforeValidator(lambda v: [v] if isinstance(v, str | type) else v)
]


class RetryConfig(Definition):
    """Unset fields mean 5 attempts, a first delay of 1 s that doubles up to 60 s, a jitter of 1.0 and every error."""

    max_attempts: int | None = Field(default=None, ge=0)
    initial_delay: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    max_delay: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    backoff_factor: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    jitter: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    exceptions: _Errors = None
    max_retries: int | None = Field(default=None, ge=0)
    retry_on: _Errors = None

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)

    @model_validator(mode="after")
    def _one_spelling(self) -> "RetryConfig":
        for one, other in (("max_attempts", "max_retries"), ("exceptions", "retry_on")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise ValueError(f"{one} and {other} set the same thing: give only one")
        return self

    def _delay_(self, error: BaseException, attempt: int, chance: float, elapsed: float = 0) -> float | None:
        """Seconds until the next attempt, or None if there is none. An error's `retry_after` is the least wait."""
        if body_has_run(error) or (delay := self._wait_(error, attempt, chance, elapsed)) is None:
            return None
        asked = getattr(error, "retry_after", None)
        return max(delay, min(asked, 86400)) if isinstance(asked, int | float) else delay

    def _wait_(self, error: BaseException, attempt: int, chance: float, elapsed: float) -> float | None:
        allowed = _either(self.max_attempts, _either(self.max_retries, 4) + 1)
        if attempt >= allowed or not self._covers(error):
            return None
        cap = _either(self.max_delay, 60)
        try:
            delay = min(cap, _either(self.initial_delay, 1) * _either(self.backoff_factor, 2) ** (attempt - 1))
        except OverflowError:
            delay = cap
        return min(cap, max(0, delay * (1 + _either(self.jitter, 1) * (2 * chance - 1))))

    def _covers(self, error: BaseException) -> bool:
        wanted = self.retry_on if self.exceptions is None else self.exceptions
        if wanted is None:
            return True
        if any(cls in wanted or cls.__name__ in wanted for cls in type(error).__mro__):
            return True
        return isinstance(error, BaseExceptionGroup) and all(map(self._covers, error.exceptions))


def _either(value: float | None, default: float) -> float:
    return default if value is None else value
