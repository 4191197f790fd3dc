"""A retry that is too wide for one commit."""

import asyncio

from orchestrator import START, RequestInput, Workflow, node
from orchestrator.store import keys, queries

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
        records = h._store.redis.hscan_iter(keys.RUN + queries.run_key(run.id), "x*", count=1000)
        queued.extend(text for _, text in records if '"name":"pay"' in text and '"status":"queued"' in text)

    h._bench().worker.on_commit = look
    h.answer(request.id, "yes")
    assert run.result() == "done"
    assert (queued, h.calls(pay)) == ([], [])
