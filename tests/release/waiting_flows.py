"""The flows behind format-1-waiting.json. Its runs must go on under them, so they never change."""

from orchestrator import START, Context, Limit, RequestInput, Undo, Workflow, node

gateway = Limit("gateway", rate=1, per=3600)


def release(node_input: Undo):
    return node_input.output


@node(undo=release)
def reserve(node_input):
    return f"reserved {node_input}"


@node(limits=[gateway])
def pay(node_input):
    return f"paid {node_input}"


def ask():
    return RequestInput(message="Go on?", response_schema=bool)


async def receive(ctx: Context, node_input):
    ctx.label(order=node_input)
    return await ctx.wait_for_signal("parcel.arrived", key=node_input, timeout=86400 * 14)


async def reserve_then_ask(ctx: Context, node_input):
    await ctx.run_node(reserve, node_input)
    if not await ctx.run_node(ask):
        raise ValueError("refused")


def echo(node_input):
    return node_input


arrival = Workflow(name="arrival", edges=[(START, receive)])
undoable = Workflow(name="undoable", edges=[(START, reserve_then_ask)])
limited = Workflow(name="limited", edges=[(START, node(pay, parallel_worker=True))])
plain = Workflow(name="plain", edges=[(START, echo)])
