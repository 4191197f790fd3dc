"""max_retries counts the tries after the first, and retry_on names the errors that earn one."""

from orchestrator import START, RetryConfig, Workflow, node
from tests.support.probe import hit


@node(retry_config=RetryConfig(max_retries=2, retry_on=("TimeoutError",), initial_delay=0.01, backoff_factor=2.0))
def charge(node_input):
    raise TimeoutError(f"gateway slow, try {hit('charge')}")


root = Workflow(name="tutorial_retry_spelling", edges=[(START, charge)])
INPUT = "O-2"
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "failed", "error": "gateway slow, try 3", "hits": {"charge": 3}}
