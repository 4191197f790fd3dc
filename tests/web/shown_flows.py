"""Flows that say how they are shown. None has anything to do with refunds."""

import asyncio
import datetime as dt
from decimal import Decimal

from pydantic import BaseModel

from orchestrator import START, Context, Display, Money, RequestInput, RetryConfig, Sensitive, Workflow, node


class Bill(BaseModel):
    number: str
    total_cents: int
    currency: str = "EUR"
    supplier: str = "Acme"
    way: str = "ask"


class Verdict(BaseModel):
    approve: bool
    note: str = ""


@node
def ask_about(node_input: Bill) -> RequestInput:
    payload = node_input.model_dump() | {"lines": [{"text": f"toner for {node_input.number}"}]}
    return RequestInput(
        message=f"Pay bill {node_input.number}?", payload=payload, response_schema=Verdict, exclude_starter=True
    )


@node(retry_config=RetryConfig(max_attempts=2, initial_delay=3600, exceptions=[ConnectionError]))
def pay_bill(node_input: Bill) -> dict:
    if node_input.way == "silent":
        raise ConnectionError("The bank is silent")
    result = {"pay": "paid", "ask": "paid", "bounce": "bounced", "lose": "lost"}[node_input.way]
    return node_input.model_dump() | {"result": result}


async def settle_bill(ctx: Context, bill: Bill) -> dict:
    if bill.way == "ask" and not (await ctx.run_node(ask_about, bill)).approve:
        return bill.model_dump() | {"result": "refused"}
    return await ctx.run_node(pay_bill, bill)


@node
async def settle_bills(ctx: Context, node_input: list[Bill]) -> list[dict]:
    return await asyncio.gather(*(settle_bill(ctx, bill) for bill in node_input))


bills = Workflow(
    name="bills",
    edges=[(START, settle_bills)],
    display=Display(
        request_columns=["number", "supplier", "total_cents"],
        columns=["number", "result", "total_cents"],
        money={"total_cents": Money(cents=True, currency_field="currency")},
        key="number",
        outcome="result",
        failed=["bounced"],
        unknown=["lost"],
    ),
)


class Salary(BaseModel):
    pay: Sensitive[Decimal]
    account: Sensitive[int]
    born: Sensitive[dt.date]


@node
def ask_about_salary(node_input: Salary) -> RequestInput:
    copies = {"figure": node_input.pay, "digits": node_input.account, "day": node_input.born}
    return RequestInput(message="Pay the salary?", payload=copies, response_schema=Verdict)


salary = Workflow(
    name="salary", edges=[(START, ask_about_salary)], display=Display(money={"figure": Money(currency="EUR")})
)


def some_bills(count, **fields):
    return [{"number": f"B-{n:03}", "total_cents": n * 1000 + 50} | fields for n in range(1, count + 1)]
