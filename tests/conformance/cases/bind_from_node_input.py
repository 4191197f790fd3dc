"""parameter_binding="node_input" spreads a dict input over the parameters."""

from orchestrator import START, Workflow, node


@node(parameter_binding="node_input")
def line_total(cents: int, qty: int, discount: int = 5):
    return cents * qty - discount


root = Workflow(name="bind_from_node_input", edges=[(START, line_total)])
INPUT = {"cents": "250", "qty": 2, "colour": "red"}
EXPECT = {"status": "completed", "output": 495}
