"""A real Sentry SDK, whose transport writes to a file."""

import json

from tests.support.cluster import Cluster, until

FLOWS = """
import json, os
import sentry_sdk
from pydantic import BaseModel
from orchestrator import START, RetryConfig, Sensitive, Workflow, node

class ToFile(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            with open(os.environ["PROBE_DIR"] + "/events", "a") as file:
                file.write(json.dumps(event) + "\\n")

sentry_sdk.init(dsn="http://key@127.0.0.1/1", transport=ToFile)

class Card(BaseModel):
    number: Sensitive[str]

@node(retry_config=RetryConfig(max_attempts=2, initial_delay=0))
def charge(card: Card):
    number = card.number
    try:
        {}[number]
    except KeyError as error:
        raise LookupError(f"no account for {number}") from error

async def settle(ctx, card: Card):
    await ctx.run_node(charge, card)

def fine():
    sentry_sdk.capture_message("the end")

failing = Workflow(name="failing", edges=[(START, settle)])
passing = Workflow(name="passing", edges=[(START, fine)])
"""


def test_a_failed_node_is_one_event_with_its_frames_and_no_sensitive_value(tmp_path):
    (tmp_path / "watched.py").write_text(FLOWS)
    with Cluster(["watched"], tmp_path, fsync="no") as c:
        c.worker(slots=1)
        assert c.client.start("failing", {"number": "4242-4242"}, "r-1").wait(60).status == "failed"
        c.client.start("passing").result(60)
        text = until(lambda: "the end" in (text := (c.folder / "events").read_text()) and text)
    failure, _ = map(json.loads, text.splitlines())
    cause, error = failure["exception"]["values"]
    assert (cause["type"], error["type"], error["value"]) == ("KeyError", "LookupError", "no account for ********")
    assert error["stacktrace"]["frames"][-1]["function"] == "charge"
    assert failure["tags"].items() >= {"run_id": "r-1", "node": "failing@1/settle@1/charge@1"}.items()
    assert "4242-4242" not in text
