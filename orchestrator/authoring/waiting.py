"""A parent's wait for a signal."""

import json
import re
from typing import Any

from pydantic import ValidationError

from orchestrator.authoring.convert import adapter
from orchestrator.authoring.instance import Instance
from orchestrator.errors import InvalidAnswerError, MissingCodeError, WorkflowDataError
from orchestrator.replay.calls import Child, Refusal, Wait
from orchestrator.values.codec import Packed, plain
from orchestrator.values.digest import digest, dumps
from orchestrator.values.durations import CENTURY_MS, milliseconds
from orchestrator.values.names import check_name
from orchestrator.values.schema import check_schema, conform

SIGNAL = "(signal)"
_UNFIT_FOR_A_PATH = re.compile(r"[^\w.-]")


async def wait_for_signal(instance: Instance, name: str, key: str | None, schema: Any, timeout: Any) -> Any:
    key = instance.place.run if key is None else key
    check_name("" if name is None else name, "The signal's name")
    check_name(key, "The signal's key")
    if isinstance(schema, dict):
        check_schema(schema)
    elif schema not in (None, Any) and adapter(schema) is None:
        raise WorkflowDataError(f"The schema {schema!r:.60} is neither a type that pydantic reads nor a JSON Schema.")
    delay = CENTURY_MS if timeout is None else milliseconds(timeout, "timeout")
    wait = Wait(name, key, endless=timeout is None)
    while True:
        done = await instance.replay.call(_child(instance, wait, delay))
        if not done.result:
            error = TimeoutError(f"No signal {name!r} with the key {key!r} came within {delay / 1000:g} s")
            instance.replay.blame(error, done)
            raise error
        header, _, value = done.result.partition("\n")
        refusal = None
        if value:  # Otherwise an earlier generation gave the signal back.
            try:
                return _read(instance, done.child, schema, Packed(value))
            except MissingCodeError:
                raise
            except Exception as error:  # A validator may raise anything, and a sender must not fail the run.
                reason = f"The signal {name!r} with the key {key!r} does not fit its schema: {_problems(error)}."
                reason = instance.secrets.scrub(reason)
                instance.say("warning", f"{reason} It is parked, and the wait goes on.")
                refusal = Refusal(reason, value, json.loads(header).get("by"))
        wait = wait._replace(follows=done.child, refusal=refusal)


def _child(instance: Instance, wait: Wait, delay: int) -> Child:
    """It has a custom id, so a parent that starts over gets the signals that it took, which will not come again."""
    awaited = digest(wait.name, wait.key)
    stem = f"{_UNFIT_FOR_A_PATH.sub('_', wait.name)[:40]}-{awaited[:10]}"
    instance.waits[stem] += 1
    run_id = f"{stem}-{instance.waits[stem]}"
    shown = dumps({"name": wait.name, "key": wait.key})
    return Child(SIGNAL, digest(SIGNAL, awaited, run_id), run_id, input=shown, delay_ms=delay, wait=wait)


def _read(instance: Instance, wait: str, schema: Any, packed: Packed) -> Any:
    value = instance.unpack(packed)
    if isinstance(schema, dict):
        return conform(schema, plain(packed))
    return instance.argument(wait, schema, value)


def _problems(error: Exception) -> str:
    """Without the value, which may be sensitive."""
    if isinstance(error, ValidationError):
        found = {".".join(map(str, problem["loc"])): problem["msg"] for problem in error.errors()}
    else:
        found = error.problems if isinstance(error, InvalidAnswerError) else {"": f"{type(error).__name__} was raised"}
    return "; ".join(f"{path or 'the value'}: {why}"[:200] for path, why in list(found.items())[:5])
