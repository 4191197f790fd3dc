"""What people and clients see of a value: a model as it dumps, and sensitive values masked."""

import datetime as dt
import itertools
import uuid
from decimal import Decimal

import pytest
from pydantic import BaseModel, ConfigDict, Field, computed_field, model_serializer

from orchestrator import START, RequestInput, Sensitive, Workflow
from orchestrator.client.views import Views
from orchestrator.testing import Harness
from orchestrator.values.codec import first_form, pack, plain
from orchestrator.values.sensitive import MASK, Secrets
from tests.values.samples import Box, Invoice, Line, Money, Price, Private, having

INVOICE = {"cents": 5, "code": "AB", "due": "02.01.2026", "wait": 90.0, "double": 10}
TICKS = itertools.count()


class Camel(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)
    refund_cents: int = Field(serialization_alias="refundCents")
    pin: Sensitive[int] = Field(default=12, serialization_alias="PIN")
    note: str | None = Field(default=None, exclude_if=lambda note: note is None)


class Faulty(BaseModel):
    count: int = 0
    data: bytes = b"\xff"
    margin: int = Field(default=1, exclude=True)

    @computed_field
    @property
    def mean(self) -> float:
        return 1 / self.count


class Ticking(BaseModel):
    @computed_field
    @property
    def tick(self) -> int:
        return next(TICKS)


class Person(BaseModel):
    wage: Sensitive[int] = 98765
    debt: Sensitive[Decimal] = Decimal("1234.50")
    born: Sensitive[dt.date] = dt.date(1980, 2, 3)
    seen: Sensitive[dt.datetime] = dt.datetime(2026, 2, 3, tzinfo=dt.UTC)
    number: Sensitive[uuid.UUID] = uuid.UUID(int=77)

    @computed_field
    @property
    def yearly(self) -> int:
        return self.wage


class Card(BaseModel):
    digits: Sensitive[str]

    @model_serializer
    def spaced(self):
        return " ".join(self.digits)


def shown(value, mask=None):
    return plain(pack(value, "It", Secrets()), mask)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Invoice(cents=5), INVOICE),
        (Box(content={"all": [Invoice(cents=5)]}), {"content": {"all": [INVOICE]}}),
        (Box[Money](content=Money(cents=250)), {"content": "2.50 EUR"}),
        (Line(50), {"cents": 50, "tax": 10}),
        (Camel(refund_cents=5), {"refundCents": 5, "PIN": 12}),
        (Faulty(), {"count": 0, "data": "/w==", "mean": "(cannot be shown: ZeroDivisionError)"}),
        (having(Private(), _note="mine"), {"cents": 0}),
        (Price(1000), {"cents": 1200}),
    ],
)
def test_a_model_is_shown_as_it_dumps(value, expected):
    assert shown(value) == expected


def test_a_dump_does_not_uncover_a_sensitive_field():
    assert shown(Camel(refund_cents=5), ()) == {"refundCents": 5, "PIN": MASK}
    assert shown(Card(digits="4242"), ()) == MASK
    assert set(shown(Person(), ()).values()) == {MASK}


def test_marking_a_copy_changes_no_digest():
    secrets = Secrets()
    secrets.remember(98765)
    assert first_form(pack([98765], "It", secrets).text) == "[98765]"


def review(ctx, node_input: Person):
    p = node_input
    copies = [p.wage, float(p.wage), p.debt, float(p.debt), p.born, p.seen, p.seen.isoformat(), p.number]
    return RequestInput(payload={"copies": copies, "other": 4321, "invoice": Invoice(cents=5)}, response_schema=bool)


async def keep(ctx, node_input):
    ctx.state["invoice"] = Invoice(cents=5)
    return ctx.state["clock"].tick >= 0


def wind(ctx, node_input):
    ctx.state["clock"] = Ticking()


reviewed = Workflow(name="reviewed", edges=[(START, review)])
kept = Workflow(name="kept", edges=[(START, wind, keep)])


@pytest.fixture
def h(request):
    with Harness(request.module) as harness:
        yield harness


def test_a_copied_number_or_date_is_masked_in_the_inbox_and_the_audit_log(h):
    run = h.start(reviewed, Person().model_dump(mode="json", exclude={"yearly"}))
    (request,) = run.wait().requests
    assert request.payload["copies"][0] == 98765
    masked = {"copies": [MASK] * 8, "other": 4321, "invoice": INVOICE}
    views = Views(h._store, masked=True)
    assert [request.payload for request in views.all_requests(run.id)] == [masked]
    h.answer(request.id, True, by="ana")
    assert [entry.payload for entry in views.audit(run.id).items if entry.action == "answer"] == [masked]


def test_state_is_shown_as_it_dumps_and_reading_it_writes_nothing(h):
    first = next(TICKS)
    assert h.start(kept).wait().state == {"invoice": INVOICE, "clock": {"tick": first + 1}}


class Account(BaseModel):
    number: Sensitive[str]


def look_up(account: Account):
    raise LookupError(f"no account {account.number}")


looked_up = Workflow(name="looked_up", edges=[(START, look_up)])


async def explain(ctx):
    try:
        await ctx.run_node(looked_up, {"number": "NO93-8601"})
    except LookupError as error:
        raise ValueError(f"gave up: {error}") from error


explained = Workflow(name="explained", edges=[(START, explain)])


def test_a_childs_error_stays_masked_on_its_way_up(h):
    assert h.start(looked_up, {"number": "NO93-8601"}).wait().error == f"LookupError: no account {MASK}"
    assert h.start(explained).wait().error == f"ValueError: gave up: no account {MASK}"
