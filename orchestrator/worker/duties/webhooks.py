"""Delivers webhook events, signed, at least once."""

import base64
import contextlib
import datetime as dt
import hmac
import json
import logging
import threading
import time
from typing import Any

import httpx

from orchestrator.errors import UnavailableError
from orchestrator.settings import Settings
from orchestrator.store import hooks
from orchestrator.store.connection import Store
from orchestrator.worker.duties.pace import Pace

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_HOLD_SECONDS = 30
_IDLE_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 3600
_GIVE_UP_SECONDS = 7 * 24 * 3600


def deliver_hooks(store: Store, settings: Settings, stop: threading.Event, pace: Pace) -> None:
    """Runs until `stop` is set. Any number of processes may do so at once."""
    if not (settings.webhook_url and settings.webhook_secret):
        return
    # httpx logs each URL, and a webhook's often holds a credential.
    sender = threading.get_ident()
    logging.getLogger("httpx").addFilter(lambda record: record.thread != sender)
    keys = _keys(settings.webhook_secret.get_secret_value())
    with httpx.Client(timeout=_TIMEOUT_SECONDS) as http:
        while not stop.is_set():
            delivered = False
            try:
                delivered = _deliver_next(store, http, settings.webhook_url, keys)
            except UnavailableError:
                pass  # The worker's heartbeat reports it.
            except Exception:
                logger.exception("A webhook could not be sent. It stays stored.")
            if not delivered:
                stop.wait(pace(_IDLE_SECONDS))


def _keys(secret: str) -> list[bytes]:
    """Standard Webhooks' key is what follows `whsec_`, in base64. Receivers of the first release use the whole text."""
    keys = [secret.encode()]
    if secret.startswith("whsec_"):
        with contextlib.suppress(ValueError):
            keys.insert(0, base64.b64decode(secret.removeprefix("whsec_") + "=="))
    return keys


def _deliver_next(store: Store, http: httpx.Client, url: str, keys: list[bytes]) -> bool:
    """Whether an event has left the store."""
    stored, now = hooks.take(store, _HOLD_SECONDS)
    if stored is None:
        return False
    event = json.loads(stored)
    if problem := _send(http, url, keys, event):
        age = (now - event["at"]) / 1000
        if age < _GIVE_UP_SECONDS:
            # A delay in step with the age grows exponentially, with no count of attempts to keep.
            delay = min(max(age / 2, 1), _LONGEST_DELAY_SECONDS)
            logger.warning("Webhook %s failed (%s). The next attempt is in %.0f s.", event["id"], problem, delay)
            hooks.postpone(store, stored, delay)
            return False
        logger.error("Webhook %s failed (%s) and is too old to try again: %s", event["id"], problem, stored)
    hooks.remove(store, stored)
    return True


def _send(http: httpx.Client, url: str, keys: list[bytes], event: dict[str, Any]) -> str | None:
    """What went wrong, if anything."""
    at = dt.datetime.fromtimestamp(event["at"] / 1000, dt.UTC).isoformat(timespec="milliseconds")
    defaults: dict[str, Any] = {"roles": []} if event["event"] == "request.opened" else {}
    body = json.dumps(defaults | event | {"at": at.replace("+00:00", "Z")}, sort_keys=True)
    timestamp = str(int(time.time()))
    signatures = (hmac.digest(key, f"{event['id']}.{timestamp}.{body}".encode(), "sha256") for key in keys)
    headers = {
        "content-type": "application/json",
        "webhook-id": event["id"],
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{base64.b64encode(signature).decode()}" for signature in signatures),
    }
    try:
        # Streamed, so that a receiver cannot make the worker read an endless reply.
        with http.stream("POST", url, content=body, headers=headers) as response:
            return None if response.is_success else f"status {response.status_code}"
    except httpx.HTTPError as error:
        return type(error).__name__
