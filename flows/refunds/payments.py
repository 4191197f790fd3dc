"""The payment service at PAYMENTS_URL."""

import hashlib
import os
from functools import cache
from urllib.parse import quote

import httpx

from flows.refunds.settings import settings


class PaymentUnavailableError(Exception):
    """The service may or may not have paid. Asking again with the same key is safe."""


class PaymentRefusedError(Exception):
    """The service said no, and would say it again."""


def payment_key(order_id: str) -> str:
    """Made from the order alone, so that every run, batch and attempt sends the same key. It must never change."""
    name = quote(order_id, safe="")
    return f"refund-{name}" if len(name) <= 100 else f"refund:{hashlib.sha256(order_id.encode()).hexdigest()}"


def send(order_id: str, amount_cents: int) -> None:
    if settings.payments_url is None:
        return
    try:
        response = _client(os.getpid()).post(
            str(settings.payments_url),
            json={"order_id": order_id, "amount_cents": amount_cents},
            headers={"Idempotency-Key": payment_key(order_id)},
            timeout=settings.payments_timeout_seconds,
        )
    except httpx.RequestError as error:
        raise PaymentUnavailableError(f"The payment service did not answer ({type(error).__name__})") from error
    if response.is_success:
        return
    answer = f"HTTP {response.status_code} {response.text[:200]!r}"
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS or response.is_server_error:
        raise PaymentUnavailableError(f"The payment service is unavailable: {answer}")
    raise PaymentRefusedError(f"The payment service refused the refund: {answer}")


@cache
def _client(process: int) -> httpx.Client:
    return httpx.Client()
