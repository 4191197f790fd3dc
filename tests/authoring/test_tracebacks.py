"""A failure shows the flow's own lines, once each, and none of the engine's."""

from pydantic import BaseModel, ValidationError

from orchestrator import START, Sensitive, Workflow
from orchestrator.client.views import Views


def charge():
    raise ConnectionError("declined")


async def checkout(ctx):
    await ctx.run_node(charge)


async def order(ctx):
    await ctx.run_node(checkout)


shopping = Workflow(name="shopping", edges=[(START, order)])


def test_a_traceback_leads_from_the_leaf_through_its_callers(h):
    run = h.start(shopping)
    run.wait()
    (parent,) = Views(h._store, masked=True).children(run.id)
    lines = [line.strip() for line in parent.traceback.splitlines()]
    assert [line.split()[-1] for line in lines if line.startswith("File")] == ["charge", "checkout", "order"]
    assert [line for line in lines if line.startswith(("Connection", "Called"))] == [
        "ConnectionError: declined",
        "Called from shopping@1/order@1/checkout@1:",
        "Called from shopping@1/order@1:",
    ]


class Account(BaseModel):
    iban: Sensitive[str]


class Transfer(BaseModel):
    bic: str


def send(node_input: Account):
    try:
        Transfer.model_validate({"amount": 12345, "currency": "EUR", "iban": node_input.iban})
    except ValidationError as error:
        raise ValueError(f"Refused: {error}") from error


sending = Workflow(name="sending", edges=[(START, send)])


def test_pydantics_shortened_quote_of_a_sensitive_input_is_dropped(h):
    run = h.start(sending, {"iban": "FR1420041010050500013M02606"})
    run.wait()
    (leaf,) = Views(h._store, masked=True).children(run.id)
    assert "bic" in leaf.error and "13M02606" not in leaf.error + leaf.traceback
