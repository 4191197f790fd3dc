"""A limit on how fast, and how many at once, nodes run across all workers."""

import datetime as dt
import decimal
import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from orchestrator.authoring.definition import Definition, is_async, is_function
from orchestrator.errors import LimitError
from orchestrator.store.protocol.limiting import LARGEST_RATE, LONGEST_PER, NAME
from orchestrator.store.protocol.records import LimitRule


def _seconds(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, dt.timedelta) else value


class Limit(Definition):
    """In no `per` seconds do bodies begin that cost more than `rate`, and at most `concurrency` run at once.

    It holds by its name, for each value of `key`. `key` and `cost` are functions of the node's input. With neither a
    rate nor a concurrency it holds nothing back until an operator sets one, or pauses it.
    """

    model_config = ConfigDict(frozen=True)

    name: str = Field(pattern=NAME.pattern)
    rate: float | None = Field(default=None, gt=0, le=LARGEST_RATE)
    per: Annotated[float, BeforeValidator(_seconds)] = Field(default=1, ge=0.001, le=LONGEST_PER)
    concurrency: int | None = Field(default=None, ge=1, le=LARGEST_RATE)
    key: Callable[[Any], Any] | None = None
    cost: Callable[[Any], Any] | None = None

    def __init__(
        self,
        name: str,
        *,
        rate: float | decimal.Decimal | None = None,
        per: float | dt.timedelta = 1,
        concurrency: int | None = None,
        key: Callable[[Any], Any] | None = None,
        cost: Callable[[Any], float | decimal.Decimal] | None = None,
    ) -> None:
        fields = {"name": name, "rate": rate, "per": per, "concurrency": concurrency, "key": key, "cost": cost}
        super().__init__(**fields)

    @field_validator("key", "cost")
    @classmethod
    def _takes_the_input(cls, function: Any) -> Any:
        if function is not None:
            if not is_function(function) or "<" in function.__qualname__ or is_async(function):
                raise ValueError("use a plain function, defined with `def` at the top level of a module")
            try:
                inspect.signature(function).bind(None)
            except TypeError:
                raise ValueError(f"{function.__name__} must take one argument, the node's input") from None
        return function

    @model_validator(mode="after")
    def _one_fits(self) -> Self:
        if self.rate is not None and self.rate < 1 and self.cost is None:
            raise ValueError(f"no node fits a rate of {self.rate:g}. Write rate=1, per={self.per / self.rate:g}")
        return self

    def _rule_(self) -> LimitRule:
        rule: LimitRule = {"per_ms": math.ceil(round(self.per * 1000, 6))}
        if self.rate is not None:
            rule["rate"] = float(f"{self.rate:.14g}")  # As the scripts write numbers.
        if self.concurrency is not None:
            rule["concurrency"] = self.concurrency
        return rule

    def _checked_cost_(self, cost: Any) -> float:
        if isinstance(cost, bool) or not isinstance(cost, numbers.Real | decimal.Decimal):
            raise LimitError(f"The cost under the limit {self.name} must be a number, not {type(cost).__name__}.")
        if not 0 <= (number := float(cost)) < math.inf:
            raise LimitError(f"The cost under the limit {self.name} must be finite and not negative, not {cost}.")
        return number


def _each_once(limits: Sequence[Limit]) -> Sequence[Limit]:
    names = [limit.name for limit in limits]
    if twice := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"the limit {min(twice)} is given twice")
    return limits


Limits = Annotated[
    Sequence[Limit], BeforeValidator(lambda v: [v] if isinstance(v, Limit) else v), AfterValidator(_each_once)
]


def without_functions(limits: Sequence[Limit] | Limit | None, owner: str) -> Sequence[Limit] | Limit | None:
    """For a method of another style, whose node's input is the library's own."""
    for limit in [limits] if isinstance(limits, Limit) else limits or ():
        if isinstance(limit, Limit) and (limit.key or limit.cost):
            raise LimitError(
                f"The limit {limit.name} has a key or a cost, which {owner} has no single input for. Put it on a "
                "node that this calls."
            )
    return limits


def one_of_each(declared: list[tuple[str, Limit]]) -> dict[str, Limit]:
    """By name, from pairs of a place and the limit there. Refuses two of one name that disagree."""
    first: dict[str, tuple[str, Limit]] = {}
    for place, limit in declared:
        other_place, other = first.setdefault(limit.name, (place, limit))
        if differing := [name for name, value in limit if value != getattr(other, name)]:
            raise LimitError(
                f"The limit {limit.name!r} is declared with {_shown(other, differing)} in {other_place}, and with "
                f"{_shown(limit, differing)} in {place}. Declare it once and import it, or rename one."
            )
    return {name: limit for name, (_, limit) in first.items()}


def _shown(limit: Limit, fields: list[str]) -> str:
    def text(value: Any) -> str:
        if callable(value):
            return f"{value.__module__}.{value.__qualname__}"
        return f"{value:.14g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{name}={text(getattr(limit, name))}" for name in fields)
