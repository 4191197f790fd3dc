"""What `__post_init__` set is there in the next node, and is not applied twice."""

from dataclasses import dataclass

from orchestrator import START, Workflow


@dataclass
class Price:
    cents: int

    def __post_init__(self):
        self.tax = self.cents // 5
        self.cents += self.tax


def quote(node_input):
    return Price(1000)


def show(node_input):
    return [node_input.cents, node_input.tax]


root = Workflow(name="value_dataclass_with_derived_attribute", edges=[(START, quote, show)])
INPUT = None
EXPECT = {"status": "completed", "output": [1200, 200]}
