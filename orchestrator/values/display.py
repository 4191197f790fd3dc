"""How a flow's payloads and rows are shown. Workers announce it, since the pages and the commands have no code."""

import contextlib
import functools
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

_DEEPEST = 3
_MOST_DIGITS = 30


@functools.cache
def _decimals() -> dict[str, int]:
    from iso4217 import Currency

    return {currency.code: currency.exponent for currency in Currency if currency.exponent is not None}


class Amount(NamedTuple):
    value: Decimal
    currency: str

    def __str__(self) -> str:
        """Never rounded."""
        decimals = max(_decimals()[self.currency], -int(self.value.normalize().as_tuple().exponent))
        return f"{self.value:,.{decimals}f} {self.currency}"


def add_up(amounts: Iterable[Amount]) -> list[Amount]:
    """One sum for each currency."""
    sums: dict[str, Decimal] = {}
    for value, currency in amounts:
        sums[currency] = sums.get(currency, 0) + value
    return [Amount(value, currency) for currency, value in sorted(sums.items())]


def as_number(value: Any) -> Decimal | None:
    """A `Decimal` is text in JSON."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with contextlib.suppress(InvalidOperation):
            number = Decimal(str(value))
            return number if number.is_finite() and abs(number.adjusted()) < _MOST_DIGITS else None
    return None


def fields_of(data: Any) -> dict[str, Any]:
    """An object's fields by name, with those of the objects in it. Of two with one name, the outer counts."""
    found: dict[str, Any] = {}
    level = [data] if isinstance(data, dict) else []
    for _ in range(_DEEPEST):
        inner = []
        for holder in level:
            for name, value in holder.items():
                if isinstance(value, dict):
                    inner.append(value)
                else:
                    found.setdefault(name, value)
        level = inner
    return found


class Money(BaseModel):
    """Says that a field is an amount."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    currency: str | None = None
    """An ISO 4217 code, for where there is no `currency_field`."""
    currency_field: str | None = None
    cents: bool = False
    """The amount is in the currency's minor unit."""

    @field_validator("currency")
    @classmethod
    def _is_known(cls, code: str | None) -> str | None:
        if code is not None and code not in _decimals():
            raise ValueError(f"{code!r} is no ISO 4217 code, such as 'USD'")
        return code

    @model_validator(mode="after")
    def _has_a_currency(self) -> Self:
        if not (self.currency or self.currency_field):
            raise ValueError("Money needs a currency, a currency_field or both")
        return self

    def _amount_(self, value: Any, fields: Mapping[str, Any]) -> Amount | None:
        currency = str(fields.get(self.currency_field or "", self.currency)).upper()
        number, decimals = as_number(value), _decimals().get(currency)
        if number is None or decimals is None:
            return None
        return Amount(number.scaleb(-decimals) if self.cents else number, currency)


class Display(BaseModel):
    """The fields that matter in a flow's requests and in the items of its batches."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    request_columns: tuple[str, ...] = ()
    """Of a request's payload, for the inbox."""
    columns: tuple[str, ...] = ()
    """Of a batch's items."""
    money: dict[str, Money] = {}
    """The first is the one that is added up."""
    key: str | None = None
    """The field that names an item, such as an order's id."""
    outcome: str | None = None
    """The field that says what became of an item. By default `outcome`, `decision` or `status`."""
    failed: tuple[str, ...] = ("failed",)
    """The outcomes of items that had no effect, and may be tried again."""
    unknown: tuple[str, ...] = ("unknown",)
    """The outcomes of items that may have had their effect. They are as bad, and are not tried again."""

    @model_validator(mode="after")
    def _outcomes_differ(self) -> Self:
        if both := set(self.failed) & set(self.unknown):
            raise ValueError(f"the outcome {min(both)!r} is under both failed and unknown. Keep one")
        return self

    def _amount_(self, fields: Mapping[str, Any], name: str | None = None) -> Amount | None:
        """Of the field `name`, or of the one that is added up. None if it is no amount in a known currency."""
        name = name or next(iter(self.money), "")
        return self.money[name]._amount_(fields.get(name), fields) if name in self.money else None

    def _trouble_(self, outcome: Any) -> str | None:
        """Either "failed" or "unknown", for an outcome that is bad. The engine gives those two words itself."""
        if outcome in self.unknown:
            return "unknown"
        return "failed" if outcome in self.failed else outcome if outcome in ("failed", "unknown") else None


UNDECLARED = Display()
