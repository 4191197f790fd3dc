"""A pause two workflows deep resumes there, and no finished node runs again."""

from orchestrator import START, RequestInput, Workflow
from tests.support.probe import hit


def intake(node_input):
    hit("intake")
    return node_input


def inspect_goods(node_input):
    hit("inspect")
    return node_input


def ask(node_input):
    yield RequestInput(message=f"{node_input} undamaged?")


def grade(node_input):
    hit("grade")
    return "grade " + node_input


def confirm(node_input):
    yield RequestInput(message=f"restock as {node_input}?")


bench = Workflow(name="bench", edges=[(START, ask, grade)])
warehouse = Workflow(name="warehouse", edges=[(START, inspect_goods, bench)])
root = Workflow(name="ask_nested_workflow", edges=[(START, intake, warehouse, confirm)])
INPUT = "lamp"
ANSWERS = {"lamp undamaged?": "B", "restock as grade B?": "done"}
EXPECT = {
    "status": "completed",
    "output": "done",
    "asked": ["lamp undamaged?", "restock as grade B?"],
    "hits": {"grade": 1, "inspect": 1, "intake": 1},
}
