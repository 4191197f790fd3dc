"""Run what only the first release's own code can say: python -m tests.release.by_the_release names|unsettled

The first prints `stored_names.txt`, and the second `format-1-unsettled.json`. Both are kept for good.
"""

import contextlib
import enum
import importlib
import json
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pydantic

import orchestrator

STYLES = ["graph", "dynamic", "batch", "agent", "Steps", "Automa"]
MODULES = ["tests.release.released_flows", "tests.release.unsettled_flows"]
_NEVER_IN_A_FLOW = {"cli", "web", "runtime", "engine", "testing", "embedded", "store", "client", "celery", "__main__"}
_NEVER_STORED = {"TurnNode", "RemoteTraceback", "_Unstorable", "_Missing", "_Retry", "Settings"}


def names():
    """The classes that a record may name: errors, nodes and values."""
    for found in pkgutil.walk_packages(orchestrator.__path__, "orchestrator."):
        if found.name.split(".")[1] in _NEVER_IN_A_FLOW:
            continue
        for name, cls in vars(importlib.import_module(found.name)).items():
            storable = isinstance(cls, type) and issubclass(cls, Exception | pydantic.BaseModel | enum.Enum)
            if storable and cls.__module__ == found.name and name.isidentifier() and name not in _NEVER_STORED:
                yield f"{cls.__module__}:{cls.__qualname__}"


def unsettled():
    import redis

    from orchestrator.store import queries
    from orchestrator.testing import Harness
    from orchestrator.testing._worker import Worker
    from tests.release import unsettled_flows

    world = unsettled_flows.world
    with Harness(*MODULES) as h, redis.Redis.from_url(h.redis_url, decode_responses=True) as server:
        missing = h.start("dynamic", "finished", run_id="stuck-missing")
        h.deploy(MODULES[1])
        assert missing.wait().status == "stuck"
        h.deploy(*MODULES)

        (request,) = (changed := h.start("fees", run_id="stuck-changed")).wait().requests
        world["fee"] = 2
        h.deploy()
        h.answer(request.id, "yes")
        assert changed.wait().status == "stuck"

        h.answer(h.start("surveying", run_id="half-answered").wait().requests[0].id, "first")
        world["broken"] = True
        h.start("retrying", run_id="delayed")
        h.skip(1)

        def killed(lease, _):
            if lease.execution["name"] == "reserve":
                raise SystemExit

        dead = Worker(h._store, h._settings, h._catalog(), "dead")
        dead.on_commit = killed
        h.start("graph", "finished", run_id="running")
        with contextlib.suppress(SystemExit):
            while dead.take_message():
                pass

        for flow in ("wide", "gated"):
            h.start(flow, list(range(12)), run_id=flow)
        for prefix in ("midway", "queued"):
            for flow in STYLES:
                h.start(flow, {"mode": "finished"} if flow[0].isupper() else "finished", run_id=f"{prefix}-{flow}")
            for _ in range(18 if prefix == "midway" else 0):
                h._bench().worker.take_message()
        read = {
            "string": server.get, "hash": server.hgetall, "stream": server.xrange,
            "list": lambda key: server.lrange(key, 0, -1), "set": lambda key: sorted(server.smembers(key)),
            "zset": lambda key: dict(server.zrange(key, 0, -1, withscores=True)),
        }  # fmt: skip
        data = {key: [kind := server.type(key), read[kind](key)] for key in sorted(server.keys())}
        return json.dumps({"now": queries.now_ms(h._store), "keys": data}, indent=1)


def ask_the_release(what):
    from tests.support.release import release_bin, release_path

    with tempfile.TemporaryDirectory() as folder:
        path, python = release_path(folder), release_bin() / "python"
        text = subprocess.check_output([python, "-m", __spec__.name, what, "here"], cwd=path, text=True)
    for folder in (path, Path(__file__).parents[2], python.parents[1], sys.prefix, sys.base_prefix):
        text = text.replace(f"{folder}/", "")  # Tracebacks name this machine's folders.
    return text


if __name__ == "__main__":
    if not sys.argv[2:]:
        print(ask_the_release(sys.argv[1]), end="")
    else:
        print("\n".join(sorted(set(names()))) if sys.argv[1] == "names" else unsettled())
