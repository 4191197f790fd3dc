import dataclasses
import datetime as dt
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr

from orchestrator.agents.instructions import fill


@dataclasses.dataclass
class Customer:
    name: str


class Order(BaseModel):
    total: Decimal
    customer: Customer
    note: str | None = None


ORDER = Order(total=Decimal("1.50"), customer=Customer("Zoë {tone}"))
STATE = {
    "tone": "dry", "user:name": "Ana", "größe": 0, "tags": ["é", True], "day": dt.date(2026, 1, 2),
    "trap": r"{tone} <Order.total from fetch> \1", "token": SecretStr("hidden"),
}  # fmt: skip
OUTPUTS = {"fetch": ORDER, "rows": {"count": 2}, "word": "text"}


def filled(instruction):
    return fill(instruction, "clerk", STATE, ORDER, OUTPUTS.get)


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("{tone}, {tone?}, {user:name}, {größe}", "dry, dry, Ana, 0"),
        ("[{absent?}{app:absent?}{Order.absent?}{Order.note}]", "[]"),
        ("{tags} {day} {token}", '["é", true] 2026-01-02 **********'),
        ("{Order.total} {Order.customer.name}", "1.50 Zoë {tone}"),
        ("<Order.total from fetch> <Rows.count from rows>", "1.50 2"),
        ('{"mood": {tone}}', '{"mood": dry}'),
        ("{trap}", STATE["trap"]),
    ],
)
def test_placeholders(instruction, expected):
    assert filled(instruction) == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"a": {"b": 1}}',
        "{} { tone } {0} {a-b} {a, b}",
        "{{tone}}",
        "{os.path} {x:y}",
        "<b> a < b > c <Order.total>",
        "{",
    ],
)
def test_other_braces_and_brackets_stay(text):
    assert filled(text) == text


@pytest.mark.parametrize(
    ("placeholder", "cause"),
    [
        ("{total}", "state has no 'total'"),
        ("{Order.tax}", "no field 'tax'. It has: total, customer, note"),
        ("{Order.__class__}", "no field '__class__'"),
        ("{Invoice.total}", "of type Order, not Invoice"),
        ("<Order.total from later>", "no node named later"),
        ("<Order.total from word>", "the output of word has no field 'total'"),
    ],
)
def test_a_missing_one_is_named(placeholder, cause):
    with pytest.raises(KeyError) as caught:
        filled(f"Use {placeholder}.")
    assert str(caught.value).startswith(f"The instruction of clerk uses {placeholder}, but")
    assert cause in str(caught.value)
