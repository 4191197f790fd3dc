"""A subclass that had a field named like a later option keeps it as its own."""

from typing import Any

from orchestrator import START, Node, Workflow
from orchestrator.testing import Harness


def compensate():
    return "compensated"


class Saga(Node):
    undo: Any = None
    threaded: bool = True
    limits: dict[str, int]

    async def run_node_impl(self, *, ctx, node_input):
        yield self.limits["daily"]


def decline():
    raise ConnectionError


saga = Workflow(name="saga", edges=[(START, Saga(name="reserve", undo=compensate, limits={"daily": 5}), decline)])


def test_the_engine_does_not_act_on_them():
    with Harness(__name__) as h:
        assert h.start(saga).wait().error.startswith("ConnectionError")
        assert [call.node.name for call in h._watch.calls] == ["saga", "reserve", "decline"]
