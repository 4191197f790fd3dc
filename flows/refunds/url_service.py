"""The payment service at PAYMENTS_URL."""

import os
from functools import cache
from typing import TYPE_CHECKING

from flows.refunds import money, payments
from flows.refunds.payments import Payment, PaymentUnavailableError, Reply, Service
from flows.refunds.settings import settings

if TYPE_CHECKING:
    import httpx


def send(payment: Payment) -> Reply:
    import httpx  # slow to import, and not needed without PAYMENTS_URL

    body = {"order_id": payment.order_id, "amount_cents": payment.amount_cents}
    try:
        response = _client(os.getpid()).post(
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
    refund_id = fields.get("refund_id") or fields.get("id")
    detail = str(fields.get("failure_reason") or fields.get("status"))[:200]
    return Reply(payments.status_of(fields.get("status")), str(refund_id) if refund_id else None, detail)


@cache
def _client(process: int) -> "httpx.Client":
    import httpx

    return httpx.Client(limits=httpx.Limits(max_connections=None, max_keepalive_connections=None))


SERVICE = Service("url", send, look_up=lambda payment: None)
