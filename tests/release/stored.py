"""Redis's data as JSON. Run this module once for each new format, and keep the file that it writes for good."""

import json
import sys
from pathlib import Path

import redis

from orchestrator.store import access, queries
from orchestrator.store.protocol import keys
from orchestrator.testing import Harness
from tests.release import released_flows
from tests.support.cluster import KEYS

FLOWS = ["graph", "dynamic", "batch", "agent", "Steps", "Automa"]
MODES = ["paused", "failed", "finished", "sleeping"]
FOLDER = Path(__file__).parent

READ = {
    "string": lambda server, key: server.get(key),
    "hash": lambda server, key: server.hgetall(key),
    "list": lambda server, key: server.lrange(key, 0, -1),
    "set": lambda server, key: sorted(server.smembers(key)),
    "zset": lambda server, key: dict(server.zrange(key, 0, -1, withscores=True)),
    "stream": lambda server, key: server.xrange(key),
}
WRITE = {
    "string": lambda server, key, value: server.set(key, value),
    "hash": lambda server, key, value: server.hset(key, mapping=value),
    "list": lambda server, key, value: server.rpush(key, *value),
    "set": lambda server, key, value: server.sadd(key, *value),
    "zset": lambda server, key, value: server.zadd(key, value),
    "stream": lambda server, key, value: [server.xadd(key, fields, id) for id, fields in value],
}


def load(path, url):
    """Also sets the engine's clock back to when the file was written, so that no run has expired."""
    stored = json.loads(path.read_text())
    with redis.Redis.from_url(url) as server:
        for key, (kind, value) in stored["keys"].items():
            WRITE[kind](server, key, value)
        server.hset(KEYS.config, "skew", stored["now"] - server.time()[0] * 1000)
    return stored


def save(harness, path, **more):
    with redis.Redis.from_url(harness.redis_url, decode_responses=True) as server:
        data = {key: [kind := server.type(key), READ[kind](server, key)] for key in sorted(server.keys())}
    text = json.dumps({"now": queries.now_ms(harness._store), **more, "keys": data}, indent=1) + "\n"
    for folder in (FOLDER.parents[1], sys.prefix, sys.base_prefix):  # Tracebacks name this machine's folders.
        text = text.replace(f"{folder}/", "")
    with path.open("x") as file:
        file.write(text)


def write():
    released_flows.world["broken"] = True
    with Harness(released_flows) as harness:
        for flow in FLOWS:
            for mode in MODES:
                harness.start(flow, {"mode": mode} if flow[0].isupper() else mode, run_id=f"{flow}-{mode}", by="ana")
        harness.skip(1)
        token = access.create_token(harness._store, "ana", ["review"])
        save(harness, FOLDER / f"format-{keys.FORMAT}.json", token=token)


if __name__ == "__main__":
    write()
