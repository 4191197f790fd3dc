"""A timeout also applies to a blocking function."""

import time

from orchestrator import START, Workflow, node


@node(timeout=0.3)
def charge(node_input):
    time.sleep(1.5)
    return "late"


root = Workflow(name="timeout_sync_node", edges=[(START, charge)])
INPUT = "O-21"
# google-adk 2.17.1 gives another result.
EXPECT = {"status": "failed", "error": "NodeTimeoutError"}
