"""Reach a model through pydantic-ai, and turn its failures into errors that hold no key."""

import asyncio
import contextlib
import os
import re
import threading
import traceback
from collections.abc import AsyncIterator, Iterator
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.providers import infer_provider_class

from orchestrator.agents.errors import ModelError
from orchestrator.errors import NodeTimeoutError
from orchestrator.values.sensitive import Secrets

DEFAULT_TIMEOUT = 300.0
_FAMILIES = {"gemini-": "google", "claude-": "anthropic", r"gpt-|o\d": "openai"}
_LONGEST_DETAIL = 500
_OWN_ERRORS = (exceptions.AgentRunError, exceptions.UserError, exceptions.FallbackExceptionGroup)
_BUILT_OFFLINE = ("google", "anthropic", "openai", "openai-chat")  # others may ask a cloud for credentials

_Environment = frozenset[tuple[str, str]]
_unused: dict[tuple[str, _Environment], Model] = {}
"""They have no connections yet, so they can cross a fork."""
_local = threading.local()


def full_name(name: str) -> str | None:
    """As pydantic-ai spells it. None if the name does not say who serves the model."""
    if ":" not in name:
        provider = next((provider for start, provider in _FAMILIES.items() if re.match(start, name)), None)
        return provider and full_name(f"{provider}:{name}")
    # `openai:` means the Responses API, but what other servers have in common is Chat Completions.
    if name.startswith("openai:") and os.environ.get("OPENAI_BASE_URL"):
        return name.replace("openai:", "openai-chat:", 1)
    return name


def warm_up(name: str) -> None:
    """Does what only a first call would have to, and reaches no server. Call before the pool forks."""
    provider = (full_name(name) or "").partition(":")[0]
    if provider not in _BUILT_OFFLINE:
        infer_provider_class(provider)
    elif (key := (name, _environment())) not in _unused:
        _unused[key] = _named(name, "")


@contextlib.asynccontextmanager
async def connect(given: str | Model, agent: str, timeout: float | None) -> AsyncIterator[Model]:
    model = _kept(given, agent) if isinstance(given, str) else given
    try:
        yield model
    except (TimeoutError, exceptions.ModelTimeoutError):
        seconds = timeout or DEFAULT_TIMEOUT
        failure: Exception = NodeTimeoutError(agent, seconds, f"{agent} had no reply from its model in {seconds:g} s")
    except Exception as error:
        stored = repr(error) + "".join(traceback.format_exception(error))
        if not isinstance(error, _OWN_ERRORS) and _secrets(model).scrub(stored) == stored:
            raise
        failure = _translated(error, model, agent)
    else:
        return
    raise failure from None  # The original holds the provider's text, which may quote the key.


async def request(
    model: Model,
    messages: list[ModelMessage],
    parameters: ModelRequestParameters,
    timeout: float | None,
    settings: dict[str, Any],
) -> ModelResponse:
    """One attempt: the client's own retries would be unrecorded, and would hold the slot while they wait."""
    seconds = timeout or DEFAULT_TIMEOUT
    if model.system[:6] != "google" and (own := [name for name in settings if name.startswith("google_")]):
        raise exceptions.UserError(f"only Google's models take {own[0][7:]}: remove it from generate_content_config")
    given: Any = settings | {"max_retries": 0, "timeout": seconds}
    async with asyncio.timeout(seconds):
        return await model_request(model, messages, model_settings=given, model_request_parameters=parameters)


def _kept(name: str, agent: str) -> Model:
    """One client for all the calls on an event loop: making one blocks the loop for longer than a call does."""
    environment = _environment()  # A client has read its address and key there, and a test may change them.
    place = os.getpid(), asyncio.get_running_loop(), environment
    if getattr(_local, "place", None) != place:
        _local.place, _local.models = place, {}
    models: dict[str, Model] = _local.models
    if name not in models:
        ready = _unused.pop((name, environment), None)
        models[name] = _named(name, agent) if ready is None else ready
    return models[name]


def _environment() -> _Environment:
    """Less what a pool sets in its processes."""
    return frozenset(item for item in os.environ.items() if not item[0].startswith(("_", "CELERY", "celery", "FORKED")))


def _named(name: str, agent: str) -> Model:
    full = full_name(name)
    if full is None:
        raise ModelError(
            f"{agent} has the model {name!r}, which names no provider. Write google:NAME, anthropic:NAME or "
            "openai:NAME; for an OpenAI-compatible server, write openai:NAME and set OPENAI_BASE_URL."
        )
    try:
        return infer_model(full)
    except ImportError as error:
        problem = f"{_line(str(error))}. `pip install 'orchestrator[agents]'` covers Gemini, OpenAI and Anthropic."
    except exceptions.UserError as error:
        variable = re.search(r"Set the `(\w+)` environment variable", str(error))
        problem = f"set {variable[1]} in the workers' environment and restart them." if variable else _line(str(error))
    raise ModelError(f"{agent} cannot use the model {name}: {problem}")


def _translated(error: Exception, model: Model, agent: str) -> ModelError:
    if isinstance(error, ExceptionGroup):  # Every model of a FallbackModel failed.
        each = [_translated(member, model, agent) for member in error.exceptions]
        return next((one for one in each if one.transient), each[-1])
    status = getattr(error, "status_code", None)
    if status is None:
        lasting = (exceptions.UserError, exceptions.ModelRequestRejectedError, exceptions.ContentFilterError)
        transient, what, detail = not isinstance(error, lasting), "failed", str(error)
    else:
        transient, what = status in (408, 409, 429) or status >= 500, f"answered HTTP {status}"
        detail = str(getattr(error, "body", None) or "no details")
    detail = _line(_secrets(model).scrub(detail))[:_LONGEST_DETAIL]
    remedy = " Check the key in the workers' environment." if status in (401, 403) else ""
    return ModelError(
        f"The model {model.model_name} of {agent} {what}: {detail}.{remedy}",
        transient=transient,
        status_code=status,
        retry_after=getattr(error, "retry_after", None),
    )


def _secrets(model: Model) -> Secrets:
    """A key with a stray line break or accent is quoted with escapes, so its plain stretches are what to look for."""
    secrets = Secrets()
    secrets.remember([part for key in _keys(model) for part in re.findall(r"[!-~]{8,}", key)])
    return secrets


def _keys(model: object) -> Iterator[str]:
    yield from (value for name, value in os.environ.items() if name.endswith(("_API_KEY", "_AUTH_TOKEN")))
    client = getattr(model, "client", None)
    for holder in (client, getattr(client, "_api_client", None)):  # Google's client keeps its key one level down.
        if isinstance(key := getattr(holder, "api_key", None), str):
            yield key
    for inner in (*getattr(model, "models", ()), getattr(model, "wrapped", None)):
        if inner is not None:
            yield from _keys(inner)


def _line(text: str) -> str:
    return " ".join(text.split()).removesuffix(".")
