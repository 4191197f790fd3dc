"""The payment service at PAYMENTS_URL."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from flows.refunds import money, payments
from flows.refunds.payments import Payment, PaymentUnavailableError, Reply, Service
from flows.refunds.settings import settings

if TYPE_CHECKING:
    import ssl

    import httpx

_lending = threading.Lock()


def send(payment: Payment) -> Reply:
    import httpx  # slow to import, and not needed without PAYMENTS_URL

    body = {"order_id": payment.order_id, "amount_cents": payment.amount_cents}
    try:
        with _client() as client:
            response = client.post(
                str(settings.payments_url),
                json=body if payment.currency in (None, money.USD) else body | {"currency": payment.currency},
                headers={"Idempotency-Key": payments.payment_key(payment.order_id)},
                timeout=settings.payments_timeout_seconds,
            )
    except httpx.RequestError as error:
        raise PaymentUnavailableError(f"The payment service did not answer ({type(error).__name__})") from error
    if not response.is_success:
        raise payments.error_for(response.status_code, response.text, response.headers.get("Retry-After"))
    try:
        said = response.json()
    except ValueError:
        said = None
    fields = said if isinstance(said, dict) else {}
    if not fields.get("status") and (fields.get("error") or fields.get("errors") or _denies_success(fields)):
        raise PaymentUnavailableError(f"The payment service gave the unclear answer {response.text[:200]!r}")
    refund_id = fields.get("refund_id") or fields.get("id")
    detail = str(fields.get("failure_reason") or fields.get("status"))[:200]
    return Reply(payments.status_of(fields.get("status")), str(refund_id) if refund_id else None, detail)


def _denies_success(fields: dict[str, object]) -> bool:
    return fields.get("success") is False or fields.get("ok") is False


@contextmanager
def _client() -> Iterator["httpx.Client"]:
    """One for each post under way. A shared one looks through all its connections, squared, for every request."""
    import httpx

    with _lending:
        spare, trust = _shared(os.getpid())
        client = spare.pop() if spare else None
    client = client or httpx.Client(verify=trust)
    try:
        yield client
    finally:
        spare.append(client)


@cache
def _shared(process: int) -> tuple[list["httpx.Client"], "ssl.SSLContext"]:
    import httpx

    return [], httpx.create_ssl_context()


SERVICE = Service("url", send, look_up=lambda payment: None)
