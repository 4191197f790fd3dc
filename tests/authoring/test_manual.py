"""The flows in docs/writing-flows.md do what the page says."""

import re
import sys
import types

import pytest

from orchestrator.testing import Harness
from tests.support.cluster import ROOT

BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "writing-flows.md").read_text("utf-8"), re.DOTALL)
SMALL, LARGE = {"order": "1", "cents": 5}, {"order": "2", "cents": 50_000}


@pytest.mark.parametrize(
    ("flow", "input", "answer", "output"),
    [
        ("refund_graph", SMALL, None, "paid 5"),
        ("refund_graph", LARGE, True, "paid 50000"),
        ("refund_graph", LARGE, False, "declined"),
        ("refund_code", [LARGE, SMALL], True, ["paid 50000", "paid 5"]),
        ("refund_code", [LARGE, SMALL], False, ["declined", "paid 5"]),
        ("priced", 5, None, 500),
    ],
)
def test_example(monkeypatch, flow, input, answer, output):
    (source,) = (block for block in BLOCKS if f'name="{flow}"' in block)
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    exec(source, vars(module))
    with Harness(module, replay_cache=0) as harness:
        harness.will_answer(answer)
        assert harness.start(flow, input).result() == output
