"""A named tuple is a value like any other."""

from typing import NamedTuple

from orchestrator import START, Workflow


class Receipt(NamedTuple):
    order: str
    cents: int


def pay(node_input):
    return Receipt("A-1", 500)


def notify(node_input):
    return f"{node_input.order}: {node_input.cents}"


root = Workflow(name="value_named_tuple", edges=[(START, pay, notify)])
INPUT = None
EXPECT = {"status": "completed", "output": "A-1: 500"}
