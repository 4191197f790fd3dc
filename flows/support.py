"""A customer's message, read and answered by a model. What happens to the order is decided by code and by people."""

import contextlib
import os
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from flows.refund import refund
from flows.refunds import exchanges, ledger, money, policy
from flows.refunds.cases import Result, Stage
from flows.refunds.database import SHOP_RETRY
from flows.refunds.shop import OrderError
from orchestrator import (
    START,
    Agent,
    Context,
    Event,
    FunctionTool,
    LimitError,
    OrchestratorError,
    RequestInput,
    RetryConfig,
    Workflow,
    node,
)

MODEL = os.environ.get("SUPPORT_MODEL", "").strip()
MODEL_RETRY = RetryConfig(max_attempts=4)
MAX_QUESTIONS = 3
CUSTOMER = "customer_id"  # the state key in which the starter says who writes
_SAID, _ORDER, _BOOKED, _VOUCHED = "temp:said", "temp:order_id", "temp:booked", "temp:vouched"

Message = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]


class Wish(BaseModel):
    intent: Literal["REFUND", "EXCHANGE", "CLARIFY"]
    order_id: str = Field(description="Exactly as the customer wrote it. Empty if they gave none.")


class Decision(BaseModel):
    order_id: str | None
    outcome: str
    amount_cents: int | None = None
    reason: str
    currency: str | None = None
    refund_id: str | None = None


class Writer(BaseModel):
    """Somebody who is not known to be the customer of the order that they name."""

    wish: Wish
    customer_id: str | None


class Resolution(Decision):
    notice: str


@node(threaded=True)
def listen(ctx: Context, node_input: Message) -> str:
    """Gives all that the customer has said so far, since an agent sees only its input."""
    if not MODEL:
        raise OrchestratorError(
            "The support flow needs a model. Set SUPPORT_MODEL in the workers' environment, "
            "such as SUPPORT_MODEL=gemini-flash-latest with GOOGLE_API_KEY."
        )
    ctx.state[_SAID] = said = [*ctx.state.get(_SAID, []), node_input]
    return "\n".join(said)


read_wish = Agent(
    name="read_wish",
    model=MODEL,
    instruction=(
        "You read what a customer wrote to a shop, and report what they want and for which order. "
        "The intent is REFUND if they want their money back, EXCHANGE if they want another item in place of the one "
        "they got, and CLARIFY if you cannot tell. A later line overrides an earlier one. Examples:\n"
        'Please exchange order A-1 for a larger one. -> {"intent": "EXCHANGE", "order_id": "A-1"}\n'
        'I want a refund for order B-2. -> {"intent": "REFUND", "order_id": "B-2"}\n'
        'My parcel looks odd. -> {"intent": "CLARIFY", "order_id": ""}'
    ),
    output_schema=Wish,
    retry_config=MODEL_RETRY,
)


@node(retry_config=SHOP_RETRY, threaded=True)
def triage(ctx: Context, node_input: Wish) -> Event:
    said, order_id = ctx.state[_SAID], node_input.order_id.strip()

    def unclear(question: str) -> Event:
        if len(said) <= MAX_QUESTIONS:
            return Event(route="CLARIFY", output=question)
        reason = f"The request was still unclear after {MAX_QUESTIONS} questions"
        return Event(route="CLOSED", output=Decision(order_id=None, outcome="unresolved", reason=reason))

    if node_input.intent == "CLARIFY":
        return unclear("Would you like a refund or an exchange, and for which order?")
    # A model may invent an id or cut one short, and that would be somebody else's order.
    if not order_id or not re.search(rf"(?<![\w-]){re.escape(order_id)}(?![\w-])", "\n".join(said), re.IGNORECASE):
        return unclear("Which order is this about? Please give its id.")
    writer, case = ctx.state.get(CUSTOMER), None
    with contextlib.suppress(OrderError):
        case = ledger.open_case(order_id)
    # The same words for both, so that nobody learns which orders others have.
    if case is None or (writer is not None and str(writer) != case.customer_id):
        return unclear(f"We cannot find the order {order_id}. Please check its id.")
    if writer is None and ctx.state.get(_VOUCHED) != order_id:
        wish = Wish(intent=node_input.intent, order_id=order_id)
        return Event(route="VERIFY", output=Writer(wish=wish, customer_id=case.customer_id))
    if node_input.intent == "REFUND":
        return Event(route="REFUND", output=order_id)
    if case.stage is Stage.CLOSED:  # What rules out a refund rules out an exchange.
        return Event(route="CLOSED", output=Decision(order_id=order_id, outcome="not_exchanged", reason=case.reason))
    return Event(route="EXCHANGE", output="\n".join(said), state={_ORDER: order_id})


@node(threaded=True)
def ask_customer(node_input: str) -> RequestInput:
    return RequestInput(message=node_input, response_schema=Message)


@node(threaded=True)
def ask_staff(ctx: Context, node_input: Writer) -> RequestInput:
    order_id = node_input.wish.order_id
    return RequestInput(
        message=f"Was this written by the customer of order {order_id}?",
        payload={"order_id": order_id, "customer_id": node_input.customer_id, "said": ctx.state[_SAID]},
        response_schema=bool,
        roles=["support"],
        timeout=policy.REVIEW_TIMEOUT.total_seconds(),
        default=False,
    )


@node
async def verify_writer(ctx: Context, node_input: Writer) -> Event:
    if await ctx.run_node(ask_staff, node_input):
        return Event(route="VERIFIED", output=node_input.wish, state={_VOUCHED: node_input.wish.order_id})
    reason = "We could not confirm that the order is the writer's"
    return Event(route="CLOSED", output=Decision(order_id=None, outcome="unresolved", reason=reason))


@node(retry_config=SHOP_RETRY, threaded=True)
def book_exchange(ctx: Context, order_id: str, replacement: str) -> dict[str, Any]:
    """Book the exchange of an order. `replacement` says which item the customer wants in its place."""
    if order_id != ctx.state[_ORDER]:
        return {"error": f"Only the order {ctx.state[_ORDER]} can be exchanged here."}
    if not exchanges.book(order_id, replacement, ctx.idempotency_key):
        return {"error": "This order has been exchanged already."}
    ctx.state[_BOOKED] = replacement
    return {"booked": True}


arrange_exchange = Agent(
    name="arrange_exchange",
    model=MODEL,
    instruction=(
        "The customer wants to exchange the order {temp:order_id}. Call book_exchange once. "
        "If it gives an error, do not call it again. Then say in one sentence what happened."
    ),
    tools=[FunctionTool(book_exchange, require_confirmation=True)],
    max_turns=4,
    retry_config=MODEL_RETRY,
)


@node
async def exchange(ctx: Context, node_input: str) -> Decision:
    """Goes by what the tool did, whatever the model says that it did, or if it never stops trying."""
    with contextlib.suppress(LimitError):
        await ctx.run_node(arrange_exchange, node_input)
    if _BOOKED in ctx.state:
        return Decision(order_id=ctx.state[_ORDER], outcome="exchanged", reason=f"Booked: {ctx.state[_BOOKED]}")
    return Decision(order_id=ctx.state[_ORDER], outcome="not_exchanged", reason="No exchange was booked")


@node(threaded=True)
def refund_decision(node_input: Result) -> Decision:
    return Decision(**node_input.model_dump(mode="json"))


word_notice = Agent(
    name="word_notice",
    model=MODEL,
    instruction=(
        "Tell a shop's customer what was decided, in two polite sentences. "
        "Use only the facts that you are given, and promise nothing else."
    ),
    retry_config=MODEL_RETRY,
)


@node
async def notify(ctx: Context, node_input: Decision) -> Resolution:
    """The model gets the decision and not the customer's words, and only its prose is kept."""
    facts = node_input.model_dump(exclude={"amount_cents", "currency", "refund_id"}, exclude_none=True)
    if node_input.amount_cents is not None:
        facts["amount"] = money.show(node_input.amount_cents, node_input.currency or money.USD)
    return Resolution(**node_input.model_dump(), notice=await ctx.run_node(word_notice, facts))


support = Workflow(
    name="support",
    description="Reads a customer's message with a model, and refunds, exchanges or asks back.",
    edges=[
        (START, listen, read_wish, triage),
        (triage, {"REFUND": refund, "EXCHANGE": exchange, "CLARIFY": ask_customer, "CLOSED": notify}),
        (triage, {"VERIFY": verify_writer}),
        (verify_writer, {"VERIFIED": triage, "CLOSED": notify}),
        (ask_customer, listen),
        (refund, refund_decision, notify),
        (exchange, notify),
    ],
)
