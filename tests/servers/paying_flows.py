from orchestrator import START, Context, RequestInput, Workflow, node
from tests.support.probe import hit


def ask(node_input):
    return RequestInput(message="Pay?", response_schema=bool)


def pay(ctx: Context, node_input):
    if node_input is False:
        return "denied"
    hit(ctx.idempotency_key)
    return "paid"


approval = Workflow(name="approval", edges=[(START, ask, pay)])
batch = Workflow(name="batch", edges=[(START, node(pay, name="pay_each", parallel_worker=True))])


async def keep(ctx: Context):
    ctx.state["user:seen"] = True
    await ctx.sleep(0.01)
    return "kept"


keeping = Workflow(name="keeping", edges=[(START, keep)])
elsewhere = Workflow(name="elsewhere", edges=[(START, node(pay, name="pay_abroad", queue="abroad"))])
