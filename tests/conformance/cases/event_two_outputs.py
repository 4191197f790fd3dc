"""A second output from one execution fails the run."""

from orchestrator import START, Event, Workflow
from tests.support.probe import hit


def quote(node_input):
    yield 10
    yield Event(output=12)


def bill(node_input):
    hit("bill")


root = Workflow(name="event_two_outputs", edges=[(START, quote, bill)])
INPUT = "Q-1"
EXPECT = {"status": "failed", "error": "output"}
