import asyncio
import datetime as dt
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from orchestrator import START, Context, Event, RequestInput, RetryConfig, Sensitive, Workflow, node


class Verdict(BaseModel):
    approve: bool
    note: str = ""


@node
def ask_one(node_input: dict) -> RequestInput:
    return RequestInput(**{"message": "Go on?", "response_schema": Verdict} | node_input)


@node
async def ask_all(ctx: Context, node_input: list[dict]) -> list:
    return await asyncio.gather(*(ctx.run_node(ask_one, options) for options in node_input))


ask = Workflow(name="ask", description="Opens one request for each set of options.", edges=[(START, ask_all)])


@node(rerun_on_resume=True)
def raise_the_price(ctx: Context):
    amount = 900 if ctx.resume_inputs else 10
    yield RequestInput(interrupt_id="price", message=f"Pay {amount}?", response_schema=Verdict)


haggle = Workflow(name="haggle", edges=[(START, raise_the_price)])


@node
def repeat(node_input: Any) -> Event:
    return Event(output=node_input, message=f"Got {node_input}", state={"last": node_input})


echo = Workflow(name="echo", edges=[(START, repeat)])


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=0.01))
def break_down(node_input: Any) -> None:
    raise RuntimeError(f"The ledger refused {node_input}")


broken = Workflow(name="broken", edges=[(START, break_down)])


@node
def ask_oddly() -> RequestInput:
    return RequestInput(message="Half \ud800 a pair", payload={"k\udc00": "\ud800", "nan": float("nan"), "items": [1]})


odd = Workflow(name="odd", edges=[(START, ask_oddly)])


@node(parallel_worker=True, return_exceptions=True)
def halve(node_input: int) -> int:
    if node_input % 2:
        raise ValueError(f"{node_input} is odd")
    return node_input // 2


halves = Workflow(name="halves", edges=[(START, halve)])


class Address(BaseModel):
    city: str


class Settlement(BaseModel):
    amount: Decimal = Field(gt=0, le=500, description="In US dollars")
    method: Literal["card", "voucher", "transfer"]
    pay_on: dt.date
    address: Address
    copies: int = Field(default=1, ge=1)
    notify: list[Literal["mail", "phone"]] = []
    urgent: bool = False
    reference: str | None = None
    extra: dict[str, int] = {}
    pin: Sensitive[str] = ""

    @field_validator("reference")
    @classmethod
    def known(cls, reference):
        if reference == "unknown":
            raise ValueError("the ledger has no such reference")
        return reference


@node
def ask_terms() -> RequestInput:
    lines = [{"sku": "A-1", "quantity": 2, "price": "19.99"}, {"sku": "B-7", "quantity": 1, "price": "240.00"}]
    payload = {"customer": {"name": "Example Ltd", "country": "PT"}, "total_usd": "279.98", "lines": lines}
    return RequestInput(message="How should claim 4471 be settled?", payload=payload, response_schema=Settlement)


settle = Workflow(name="settle", description="Asks for the terms of a settlement.", edges=[(START, ask_terms)])


class Payee(BaseModel):
    name: str
    iban: Sensitive[str]


class Release(BaseModel):
    code: Sensitive[str] = Field(min_length=6)


@node
def confirm_payee(ctx: Context, node_input: Payee):
    yield Event(message=f"Paying {node_input.iban}", state={"payee": node_input, "account": node_input.iban})
    yield RequestInput(message=f"Pay {node_input.iban}?", payload=node_input, response_schema=Release)


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=0.01))
def transfer(ctx: Context, node_input: Release, payee: Payee) -> dict:
    if ctx.attempt_count == 1:
        raise RuntimeError(f"The bank refused {payee.iban} with {node_input.code}")
    return {"to": payee.iban, "proof": [payee.iban[::-1], node_input.code[::-1]]}


payout = Workflow(name="payout", edges=[(START, confirm_payee, transfer)])
