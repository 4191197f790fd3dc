"""A failure shows the flow's own lines, once each, and none of the engine's."""

from orchestrator import START, Workflow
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
