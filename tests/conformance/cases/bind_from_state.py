"""Parameters come from state, coerced, or from their defaults; a Context annotation works under any name."""

from pydantic import BaseModel

from orchestrator import START, Context, Event, Workflow


class Customer(BaseModel):
    name: str
    vip: bool = False


def load(node_input):
    return Event(output=node_input, state={"customer": {"name": "Ines"}, "rate": "20"})


def price(context: Context, node_input: float, customer: Customer, rate: int, currency: str = "EUR"):
    return [repr(node_input), customer.name, customer.vip, rate, currency, context.state["rate"]]


root = Workflow(name="bind_from_state", edges=[(START, load, price)])
INPUT = 100
EXPECT = {
    "status": "completed",
    "output": ["100.0", "Ines", False, 20, "EUR", "20"],
    "state": {"customer": {"name": "Ines"}, "rate": "20"},
}
