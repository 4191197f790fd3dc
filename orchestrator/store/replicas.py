"""Which writes must reach the replicas before their caller goes on, and the wait for that."""

import math
from typing import Any

import redis

from orchestrator.store import repeats
from orchestrator.store.protocol import commands

WAIT_SECONDS = 4
"""A caller that goes on trying connects again, and so finds a new primary."""


def awaited_when(command: type[Any]) -> str | None:
    """When a command waits for the replicas, as a condition in Lua on its `result`. None if it never does.

    A change from outside is known by its `by`. A lease or a webhook event is known by the strings that follow the
    reply. Replication keeps its order, so the wait also covers all that led to them.
    """
    if issubclass(command, commands.Holding | commands.TakeHook):
        return "result[2]"
    if command is commands.BeginStep:
        return "true"
    return "true" if repeats.is_change(command) or command is commands.Confirm else None


def wait(connection: Any, wanted: int, place: str, longest_block: float) -> None:
    """Call on the connection that wrote. On another, WAIT would succeed at once, even on a new primary."""
    seconds = min(WAIT_SECONDS, longest_block)
    try:
        connection.send_command("WAIT", wanted, math.ceil(seconds * 1000), check_health=False)
        found = connection.read_response()
    except redis.exceptions.NoPermissionError:
        raise
    except redis.RedisError as error:  # The primary died, or was demoted.
        cause = f"Redis at {place} failed before its replicas had confirmed a change ({str(error).rstrip('.')})."
    else:
        if found >= wanted:
            return
        cause = (
            f"Only {found} of the {wanted} replicas that ORCHESTRATOR_REPLICAS asks for confirmed a change to Redis at "
            f"{place} within {seconds:g} s. Bring the replicas back: `orchestrator doctor` shows them."
        )
    connection.disconnect()
    raise repeats.LostReplyError(cause)
