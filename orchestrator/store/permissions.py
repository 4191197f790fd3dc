"""The least that a Redis user must be allowed."""

from orchestrator.store.connection import Store
from orchestrator.store.protocol import keys

# Whole data types, so that an upgrade never meets a refusal half way through a script, which Redis does not undo.
# Each rule has a command that shows whether it holds. KEY stands for one of the deployment's.
_ALWAYS = {
    "+@hash": "HSET KEY a a", "+@list": "LPUSH KEY a", "+@set": "SADD KEY a", "+@sortedset": "ZADD KEY 0 a",
    "+@stream": "XADD KEY * a a", "+@string": "INCR KEY", "-@dangerous": "", "+del": "DEL KEY", "+unlink": "UNLINK KEY",
    "+exists": "EXISTS KEY", "+rename": "RENAME KEY KEY", "+expire": "EXPIRE KEY 1", "+pexpire": "PEXPIRE KEY 1",
    "+ttl": "TTL KEY", "+eval": "EVAL a 0", "+evalsha": "EVALSHA a 0", "+script|exists": "SCRIPT EXISTS a",
    "+script|load": "SCRIPT LOAD a", "+multi": "MULTI", "+exec": "EXEC", "+ping": "PING", "+time": "TIME",
    "+wait": "WAIT 0 0", "+publish": "PUBLISH CHANNEL a", "+psubscribe": "PSUBSCRIBE CHANNEL",
    "+punsubscribe": "PUNSUBSCRIBE CHANNEL",
}  # fmt: skip
_MAY = """#!lua flags=no-writes
local ok, allowed = pcall(redis.acl_check_cmd, unpack(ARGV))
return ok and allowed and 1 or 0
"""


def _rules(store: Store) -> dict[str, list[str]]:
    """Celery's names are as `worker/celery/configuration.py` sets them, and as kombu extends them."""
    db, queue = store.address.options["db"], store.keys.broker_queue
    channels = [f"/{db}.{queue('celery')}.pidbox", *(f"/{db}.{queue('celeryev')}/{end}" for end in ("*", "worker.*"))]
    if store.namespace:
        patterns = {f"*{{{store.namespace}}}*": [store.keys.config, f"_kombu.binding.{queue(keys.DEFAULT_QUEUE)}"]}
    else:
        patterns = {"*": [store.keys.config, "any-queue"]}  # A node's queue may have any name.
    commands = dict(_ALWAYS)
    if db:
        commands["+select"] = f"SELECT {db}"
    if store.address.options.get("client_name"):
        commands["+client|setname"] = "CLIENT SETNAME a"
    if store.address.kind == "cluster":
        commands["+cluster|slots"] = "CLUSTER SLOTS"
    return {
        **{f"~{pattern}": [f"HSET {name} a a" for name in names] for pattern, names in patterns.items()},
        **{f"&{channel}": [f"PSUBSCRIBE {channel}"] for channel in channels},
        **{
            rule: [command.replace("KEY", store.keys.config).replace("CHANNEL", channels[0])] if command else []
            for rule, command in commands.items()
        },
    }


def needed(store: Store) -> list[str]:
    """The rules for ACL SETUSER."""
    return list(_rules(store))


def lacking(store: Store) -> list[str]:
    """Redis is asked about each command, and runs none of them."""
    with store.guard() as redis:
        found = [
            rule
            for rule, commands in _rules(store).items()
            if not all(redis.eval(_MAY, 1, store.keys.absent, *command.split()) for command in commands)
        ]
    # Without the channel that they are tried on, nothing is known of the commands for channels.
    unknown = any(rule.endswith(".pidbox") for rule in found)
    return [rule for rule in found if not (unknown and "CHANNEL" in _ALWAYS.get(rule, ""))]
