"""Input that is too large is refused before it is unpacked or built."""

import base64
import io
import json
import sys
import tracemalloc

import pytest
from kombu.compression import compress

from orchestrator.cli import inputs
from orchestrator.errors import LimitError
from orchestrator.settings import load_settings
from orchestrator.store.connection import Store
from orchestrator.testing import Harness
from orchestrator.worker.celery.start_message import start_or_park
from tests.web.rig import FLOWS


@pytest.mark.parametrize("method", ["gzip", "bzip2", "lzma"])
def test_a_packed_start_is_unpacked_only_up_to_the_limit(method):
    def message(text):
        body, kind = compress(json.dumps([[], {"flow": "echo", "input": text}, {}]), method)
        headers = {"task": "orchestrator.start", "id": "r", "compression": kind}
        properties = {"body_encoding": "base64"}
        return json.dumps({"body": base64.b64encode(body).decode(), "headers": headers, "properties": properties})

    settings, large = load_settings(max_value_bytes=10_000, max_state_bytes=1000), message("a" * 12_000_000)
    with Harness(FLOWS) as harness:
        store = Store(harness.redis_url)
        assert start_or_park(store, settings, message("small").encode()) is None
        assert harness.run("r").result() == "small"
        tracemalloc.start()
        try:
            assert "more than 44,000 bytes" in start_or_park(store, settings, large.encode()).reason
            assert tracemalloc.get_traced_memory()[1] < 10_000_000  # lzma's own window takes 8 MiB.
        finally:
            tracemalloc.stop()
            store.close()


def test_standard_input_is_read_only_up_to_the_limit(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_MAX_VALUE_BYTES", "1000")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a" * 10_000)))
    with pytest.raises(LimitError, match="longer than 2,000 bytes"):
        inputs.from_argument("-", "flow", None)
    assert sys.stdin.buffer.tell() == 2001


def test_crowded_json_in_a_command_is_refused():
    with pytest.raises(LimitError, match="750,000 lists and objects"):
        inputs.from_argument("[" + "[]," * 750_000 + "[]]", "flow", None)
