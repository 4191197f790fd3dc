"""app:, user: and temp: keys are all readable downstream; temp: keys are not kept."""

from orchestrator import START, Context, Event, Workflow


def write(ctx: Context, node_input):
    ctx.state["app:vat"] = 21
    ctx.state["temp:token"] = "t-1"
    return Event(state={"user:tier": "gold", "cart": 3, "temp:nonce": 7})


def read(ctx: Context):
    return [ctx.state.get(k) for k in ("app:vat", "user:tier", "cart", "temp:token", "temp:nonce")]


root = Workflow(name="state_prefixes", edges=[(START, write, read)])
INPUT = "go"
EXPECT = {
    "status": "completed",
    "output": [21, "gold", 3, "t-1", 7],
    "state": {"app:vat": 21, "cart": 3, "user:tier": "gold"},
}
