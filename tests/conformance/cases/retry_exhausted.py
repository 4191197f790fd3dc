"""max_attempts defaults to five, and the last error is the one reported."""

from orchestrator import START, RetryConfig, Workflow, node
from tests.support.probe import hit


@node(retry_config=RetryConfig(initial_delay=0.01))
def charge(node_input):
    raise ConnectionError(f"gateway busy, try {hit('charge')}")


root = Workflow(name="retry_exhausted", edges=[(START, charge)])
INPUT = "O-13"
EXPECT = {"status": "failed", "error": "gateway busy, try 5", "hits": {"charge": 5}}
