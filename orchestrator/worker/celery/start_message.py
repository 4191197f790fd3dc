"""The `orchestrator.start` and `orchestrator.signal` messages that other services send: act on one, or park it.

A reason for a refusal goes to logs, so it never quotes the input.
"""

import base64
import bz2
import datetime as dt
import json
import lzma
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from kombu.compression import get_decoder
from kombu.utils.json import loads

from orchestrator.client import actions, signals
from orchestrator.errors import LimitError, OrchestratorError, UnavailableError, WorkflowDataError
from orchestrator.settings import Settings
from orchestrator.store import parked
from orchestrator.store.connection import NewerFormatError, Store
from orchestrator.store.protocol import keys
from orchestrator.values import strict_json
from orchestrator.values.names import LONGEST_NAME

_PARAMETERS = ("flow", "input", "run_id", "state", "session_id", "user_id", "by", "labels", "priority")
_SIGNAL_PARAMETERS = ("name", "value", "key", "id", "by")
_FOLLOW_UPS = ("callbacks", "errbacks", "chain", "chord")
_WRAPPING = 4
"""How many times larger than its input a message may be, for base64 and escapes."""
_IN_STEPS: dict[object, Callable[[], Any]] = {
    zlib.decompress: zlib.decompressobj,
    bz2.decompress: bz2.BZ2Decompressor,
    lzma.decompress: lzma.LZMADecompressor,
}
"""For each of kombu's built-in decoders, one that can stop at a length."""


def start_or_park(store: Store, settings: Settings, message: bytes) -> parked.Parked | None:
    """Start the run or send the signal, or else park the message and give its entry. Safe to repeat.

    No fault of the message is raised.
    """
    arguments: dict[str, Any] = {}
    try:
        options, body = _open(message, settings)
        arguments = _arguments(options, body)
        _check_options(options)
        (_send_signal if options["task"] == keys.SIGNAL_TASK else _start)(store, settings, options, arguments)
    except (UnavailableError, NewerFormatError):
        raise
    except OrchestratorError as error:
        reason = str(error)
    except Exception as error:  # Whatever a message holds, it must not hold up the queue.
        reason = f"The message could not be read ({type(error).__name__}). Send it as docs/integrating.md shows."
    else:
        return None
    return parked.park(store, message, reason, _label(arguments.get("flow")), _label(arguments.get("run_id")))


def _label(value: Any) -> str | None:
    return value[:LONGEST_NAME] if isinstance(value, str) else None


def _most_bytes(settings: Settings) -> int:
    return _WRAPPING * (settings.max_value_bytes + settings.max_state_bytes)


def _measured(data: bytes, settings: Settings) -> str:
    """JSON that is small enough to be read."""
    if len(data) > _most_bytes(settings):
        raise LimitError(
            f"The message takes more than {_most_bytes(settings):,} bytes, far past the limit on a run's input. Split "
            "the batch, or raise ORCHESTRATOR_MAX_VALUE_BYTES."
        )
    text = data.decode("utf-8-sig")
    strict_json.check_size(text, "The message", settings.max_items)
    return text


def _unpacked(data: bytes, compression: str, most: int) -> bytes:
    decoder = get_decoder(compression)
    return bytes(_IN_STEPS[decoder]().decompress(data, most) if decoder in _IN_STEPS else decoder(data))


def _open(message: bytes, settings: Settings) -> tuple[dict[str, Any], Any]:
    """The headers and the decoded body of kombu's envelope."""
    try:
        envelope = json.loads(_measured(message, settings))
    except ValueError:
        raise WorkflowDataError("The message is not JSON. Send it as docs/integrating.md shows.") from None
    if not isinstance(envelope, dict) or not isinstance(body := envelope.get("body"), str):
        raise WorkflowDataError('The message must be an object whose "body" is a string that holds JSON.')
    headers, properties = envelope.get("headers") or {}, envelope.get("properties") or {}
    if not isinstance(headers, dict) or not isinstance(properties, dict):
        raise WorkflowDataError('The "headers" and "properties" of the message must be objects.')
    if (kind := envelope.get("content-type") or "application/json") != "application/json":
        raise WorkflowDataError(
            f"The content type is {kind!r:.60}, and only JSON is read. Send with serializer='json'."
        )
    try:
        data = base64.b64decode(body) if properties.get("body_encoding") == "base64" else body.encode()
        if headers.get("compression"):
            data = _unpacked(data, headers["compression"], _most_bytes(settings) + 1)
        return dict(headers), loads(_measured(data, settings))  # kombu's restores Decimal, dates, UUID and bytes.
    except LimitError:
        raise
    except json.JSONDecodeError as error:
        raise WorkflowDataError(f"The body is not JSON: {error}.") from None
    except Exception as error:
        raise WorkflowDataError(
            f"The body could not be decoded ({type(error).__name__}). Check its encoding and compression, and send "
            "only types that Celery's JSON knows by default."
        ) from None


def _arguments(options: dict[str, Any], body: Any) -> dict[str, Any]:
    """Adds to `options` those that travel in the body."""
    match body:
        case [list(positional), dict(named), dict() | None as embedded]:
            options.update({name: (embedded or {}).get(name) for name in _FOLLOW_UPS})
        case {"task": _}:  # Celery's protocol 1, which some clients in other languages speak.
            positional, named = body.get("args") or [], body.get("kwargs") or {}
            options.update(body)
        case _:
            raise WorkflowDataError('The body must be [[], {"flow": ..., "input": ..., "run_id": ...}, {}].')
    if options.get("task") not in (keys.START_TASK, keys.SIGNAL_TASK):
        raise WorkflowDataError(
            f"The task is {options.get('task')!r:.60}, and {keys.INBOUND_QUEUE} takes only {keys.START_TASK} and "
            f"{keys.SIGNAL_TASK}."
        )
    names = (_PARAMETERS if options["task"] == keys.START_TASK else _SIGNAL_PARAMETERS)[:3]
    given = dict(zip(names, positional, strict=False))
    if len(positional) > 3 or given.keys() & named.keys():
        raise WorkflowDataError(f"The positional arguments are too many. Pass {', '.join(names)} by keyword.")
    return {**given, **named}


def _start(store: Store, settings: Settings, options: dict[str, Any], arguments: dict[str, Any]) -> None:
    _check_arguments(options, arguments, "start", _PARAMETERS, ["flow"], "run_id")
    at = _moment(options["eta"]) if options.get("eta") else None
    actions.start(store, settings, input=arguments.pop("input", None), **arguments, at=at)


def _send_signal(store: Store, settings: Settings, options: dict[str, Any], arguments: dict[str, Any]) -> None:
    _check_arguments(options, arguments, "signal", _SIGNAL_PARAMETERS, ["name", "key"], "id")
    if options.get("eta") and _moment(options["eta"]) > dt.datetime.now(dt.UTC):
        raise WorkflowDataError(
            f"A signal cannot be delayed by eta or countdown. Resend it after {_moment(options['eta']).isoformat()}."
        )
    signals.send(store, settings, value=arguments.pop("value", None), by=arguments.pop("by", None), **arguments)


def _check_arguments(
    options: dict[str, Any], arguments: dict[str, Any], what: str, known: Sequence[str], needed: list[str], id: str
) -> None:
    """Lets the task's id stand in for the argument named by `id`."""
    if arguments.get(id) is None:
        arguments[id] = options.get("id")
    if unknown := sorted(arguments.keys() - set(known)):
        raise WorkflowDataError(f"The argument {unknown[0]!r:.60} is unknown. A {what} takes {', '.join(known)}.")
    for name in needed:
        if name not in arguments:
            raise WorkflowDataError(f"The message names no {name}. Pass the keyword argument `{name}`.")
    if arguments[id] is None:
        raise WorkflowDataError(f"The message has neither a task id nor `{id}`, to tell a repeat by. Add one.")


def _check_options(options: dict[str, Any]) -> None:
    if any(options.get(name) for name in _FOLLOW_UPS):
        raise WorkflowDataError(
            "This task runs no link, chain or chord. Put what follows into the flow, or use a webhook."
        )
    if options.get("expires") and _moment(options["expires"]) < dt.datetime.now(dt.UTC):
        raise WorkflowDataError("The message expired before a worker took it. Send a new one if it is still wanted.")


def _moment(text: Any) -> dt.datetime:
    try:
        moment = dt.datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise WorkflowDataError("eta and expires must be ISO 8601 times.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
