"""The payment service at PAYMENTS_URL."""

import hashlib
import os
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import quote

from flows.refunds.settings import settings

if TYPE_CHECKING:
    import httpx

_LONGEST_WAIT_SECONDS = 300


class PaymentError(Exception):
    """`retry_after` is the least wait before the next attempt, in seconds: the engine reads it."""

    def __init__(self, message: str, amount_cents: int | None = None, retry_after: int = 0) -> None:
        super().__init__(message)
        self.amount_cents, self.retry_after = amount_cents, retry_after


class PaymentUnavailableError(PaymentError):
    """The service may or may not have paid. Asking again with the same key is safe."""


class PaymentRefusedError(PaymentError):
    """The service said no, and would say it again."""


def payment_key(order_id: str) -> str:
    """Made from the order alone, so that every run, batch and attempt sends the same key. It must never change."""
    name = quote(order_id, safe="")
    return f"refund-{name}" if len(name) <= 100 else f"refund:{hashlib.sha256(order_id.encode()).hexdigest()}"


def send(order_id: str, amount_cents: int) -> None:
    import httpx  # slow to import, and not needed without PAYMENTS_URL

    try:
        response = _client(os.getpid()).post(
            str(settings.payments_url),
            json={"order_id": order_id, "amount_cents": amount_cents},
            headers={"Idempotency-Key": payment_key(order_id)},
            timeout=settings.payments_timeout_seconds,
        )
    except httpx.RequestError as error:
        message = f"The payment service did not answer ({type(error).__name__})"
        raise PaymentUnavailableError(message, amount_cents) from error
    if response.is_success:
        return
    answer = f"HTTP {response.status_code} {response.text[:200]!r}"
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS or response.is_server_error:
        asked = response.headers.get("Retry-After", "")
        wait = min(int(asked), _LONGEST_WAIT_SECONDS) if asked.isdecimal() else 0
        raise PaymentUnavailableError(f"The payment service is unavailable: {answer}", amount_cents, wait)
    raise PaymentRefusedError(f"The payment service refused the refund: {answer}", amount_cents)


@cache
def _client(process: int) -> "httpx.Client":
    import httpx

    return httpx.Client()
