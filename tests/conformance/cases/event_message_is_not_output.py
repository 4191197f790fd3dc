"""A message is not an output: the next node still runs and receives None."""

from orchestrator import START, Event, Workflow


def greet(node_input):
    return Event(message="we have your claim")


def after(node_input):
    return {"got": node_input}


root = Workflow(name="event_message_is_not_output", edges=[(START, greet, after)])
INPUT = "R-5"
EXPECT = {"status": "completed", "output": {"got": None}, "messages": ["we have your claim"]}
