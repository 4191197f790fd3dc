"""A returned model stays a model, and an annotation builds models from dicts, also inside a list."""

from pydantic import BaseModel

from orchestrator import START, Workflow


class Line(BaseModel):
    sku: str
    qty: int = 1


def first(node_input: list[Line]) -> Line:
    return node_input[0]


def untyped(node_input):
    return [node_input, {"sku": str(node_input.qty + 1)}]


def typed(node_input: list[Line]):
    return [[type(line).__name__, line.sku, line.qty] for line in node_input]


root = Workflow(name="value_models", edges=[(START, first, untyped, typed)])
INPUT = [{"sku": "mug", "qty": "3"}]
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "completed", "output": [["Line", "mug", 3], ["Line", "4", 1]]}
