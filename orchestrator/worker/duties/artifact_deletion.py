"""Delete the artifacts of state that has gone."""

import json
import logging

from orchestrator.artifacts import Artifacts
from orchestrator.settings import Settings
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands

logger = logging.getLogger("orchestrator")

_AGAIN_SECONDS = 300
_AT_ONCE = 20


def drop_unwanted(store: Store, settings: Settings) -> bool:
    """One round. Gives whether there may be more."""
    scopes = store.call(commands.TakeUnwanted(most=_AT_ONCE, hold_ms=_AGAIN_SECONDS * 1000))[1]
    for scope in scopes:
        try:
            _drop(store, Artifacts(settings), scope)
        except Exception as error:
            logger.warning(
                "Artifacts that have expired could not be deleted: %r. Trying again in %d s.", error, _AGAIN_SECONDS
            )
    return len(scopes) == _AT_ONCE


def _drop(store: Store, artifacts: Artifacts, scope: str) -> None:
    """A new run may have the same id or session. So list first, and delete only what was there before it."""
    files = artifacts.files(scope)
    with store.guard() as redis:
        keys = store.keys
        in_use = redis.hexists(keys.sessions, scope) or redis.exists(keys.state + scope)
        run = redis.hget(keys.run + scope[1:], "run")
    in_use = in_use or (run and "erased" not in json.loads(run))
    if files and in_use:
        return
    if not in_use:
        artifacts.delete(scope, files)
    with store.guard() as redis:
        redis.zrem(store.keys.unwanted, scope)
