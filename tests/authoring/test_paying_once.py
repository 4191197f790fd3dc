"""Risks to a payment that only show between two commits."""

import asyncio

import pytest
from pydantic import BaseModel

from orchestrator import START, RequestInput, Workflow, node
from orchestrator.store import queries
from tests.support.cluster import KEYS

WIDTH = 300


def pay(node_input):
    pass


@node(rerun_on_resume=True)
async def call_off(ctx):
    payments = [asyncio.create_task(ctx.run_node(pay, order)) for order in range(WIDTH)]
    await asyncio.sleep(0)
    for payment in payments:
        payment.cancel()
    await ctx.sleep(1)
    return "done" if ctx.resume_inputs else RequestInput(interrupt_id="go")


calling_off = Workflow(name="calling_off", edges=[(START, call_off)])


def test_cancelled_calls_are_never_queued_again_by_a_rerun(h):
    (request,) = (run := h.start(calling_off)).wait().requests
    queued = []

    def look(lease, moment):
        records = h._store.redis.hscan_iter(KEYS.run + queries.run_key(run.id), "x*", count=1000)
        queued.extend(text for _, text in records if '"name":"pay"' in text and '"status":"queued"' in text)

    h._simulation_().worker.on_commit = look
    h.answer(request.id, "yes")
    assert run.result() == "done"
    assert (queued, h.calls(pay)) == ([], [])


class Receipt(BaseModel):
    pass


def charge(ctx):
    ctx.state["receipt"] = Receipt()
    return Receipt()


def charge_quietly(ctx):
    charge(ctx)


async def charge_or_pay(ctx, node_input):
    try:
        await ctx.run_node(charge if node_input == "output" else charge_quietly)
        return type(ctx.state["receipt"]).__name__
    except Exception:
        await ctx.run_node(pay, "voucher")


falling_back = Workflow(name="falling_back", edges=[(START, charge_or_pay)])


@pytest.mark.parametrize("place", ["output", "state"])
def test_a_class_that_a_deploy_removed_is_no_error_for_the_parent_to_catch(h, monkeypatch, place):
    run = h.start(falling_back, place)
    worker = h._simulation_().worker

    def deploy(lease, moment):
        if lease.execution["name"] in ("charge", "charge_quietly") and moment == "after":
            monkeypatch.delitem(globals(), "Receipt")

    worker.on_commit = deploy
    assert run.wait().status == "stuck"
    monkeypatch.undo()
    run.retry()
    assert (run.result(), h.calls(pay)) == ("Receipt", [])


class Wire(BaseModel):
    cents: int
    kind: str = "external"


def wire(node_input: Wire):
    return "sent"


def is_external(kind):
    return kind == "external"


wiring = Workflow(name="wiring", edges=[(START, wire)])
guarded = [
    Workflow(name=f"guarded_{n}", edges=[(START, node(each, require_confirmation=is_external))])
    for n, each in enumerate([wire, wiring])
]


@pytest.mark.parametrize("flow", guarded, ids=["function", "workflow"])
def test_a_confirmations_predicate_gets_the_inputs_fields_by_name(h, flow):
    statuses = [h.start(flow, given).wait().status for given in ({"cents": 9}, {"cents": 9, "kind": "own"})]
    assert statuses == ["waiting", "completed"]
