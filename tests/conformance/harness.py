"""A case is a flow with the result that it must give. Workers import the cases too."""

import asyncio
import dataclasses
import importlib
import os
import pathlib
import pkgutil

from orchestrator import START, Workflow
from tests.support import probe

PACKAGES = ["tests.conformance.cases", "tests.conformance.rules"]
"""`cases` holds one flow a module, with its `EXPECT`. `rules` holds many a module, declared with `case` and `graph`."""

_declared = {}


@dataclasses.dataclass
class Case:
    flow: str
    expect: dict
    input: object = None
    answers: dict = dataclasses.field(default_factory=dict)
    """By the request's message. Open requests are answered one at a time, in the order of their messages."""
    initial_state: dict | None = None
    retries: int = 0
    """How often `run.retry()` follows a failure."""
    module: str | None = None

    def hits(self, cluster):
        if self.module:
            return dict(cluster.hits(self.module))
        labels = ((label.partition(" "), count) for label, count in cluster.hits(__name__).items())
        return {label: count for (flow, _, label), count in labels if flow == self.flow}


def hit(ctx, label):
    """Count `label` for the flow that is running, and give its count."""
    return probe.hit(f"{ctx.node_path.partition('@')[0]} {label}")


def was_hit(ctx, label):
    folder, flow = pathlib.Path(os.environ["PROBE_DIR"]), ctx.node_path.partition("@")[0]
    return probe.counts(folder, __name__)[f"{flow} {label}"] > 0


async def reached(ctx, label):
    """Hold a leaf until `label` has been hit, so that no order depends on timing."""
    while not was_hit(ctx, label):
        await asyncio.sleep(0.05)


def _declare(flow, input=None, answers=None, initial_state=None, retries=0, **expect):
    assert flow.name not in _declared, f"two cases are named {flow.name}"
    status = "failed" if "error" in expect else "completed"
    usual = {"status": status, "output": None, "asked": sorted(answers or ()), "warns": False}
    _declared[flow.name] = Case(flow.name, usual | expect, input, answers or {}, initial_state, retries)
    return flow


def case(**fields):
    """Makes a node the only one of a flow with the same name."""
    return lambda it: _declare(Workflow(name=getattr(it, "name", None) or it.__name__, edges=[(START, it)]), **fields)


def graph(options=None, **fields):
    """Makes a flow of the edges that a function gives."""
    return lambda edges: _declare(Workflow(name=edges.__name__, edges=edges(), **options or {}), **fields)


def all_cases():
    found = {}
    for package in PACKAGES:
        for entry in pkgutil.iter_modules(importlib.import_module(package).__path__):
            module = importlib.import_module(f"{package}.{entry.name}")
            if hasattr(module, "EXPECT"):
                answers = getattr(module, "ANSWERS", {})
                found[entry.name] = Case(module.root.name, module.EXPECT, module.INPUT, answers, module=module.__name__)
    assert not found.keys() & _declared.keys()
    return found | _declared
