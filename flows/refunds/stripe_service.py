"""Stripe, through its own library."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from flows.refunds import money, payments
from flows.refunds.payments import Payment, PaymentRefusedError, PaymentUnavailableError, Reply, Service
from flows.refunds.settings import settings
from orchestrator import OrchestratorError

if TYPE_CHECKING:
    import stripe

# Where Stripe's amounts have other decimals than ISO 4217's: https://docs.stripe.com/currencies
_DECIMALS = money.DECIMALS | {"ISK": 2, "UGX": 2, "MGA": 0}


def obstacle(payment: Payment) -> str | None:
    """Why Stripe cannot be asked for this payment."""
    if payment.payment_id is None:
        return f"Order {payment.order_id!r} has no payment_id, which Stripe needs. Put its ch_ or pi_ id in the shop"
    if _amount(payment) is None:
        return f"Stripe refunds only whole amounts of {payment.currency}"
    return None


def send(payment: Payment) -> Reply:
    key = payments.payment_key(payment.order_id)
    metadata = {"order_id": payment.order_id[:500], "refund_key": key}  # Stripe's limit for a value
    with _calling() as client:
        refund: Any = _target(payment) | {"amount": _amount(payment), "metadata": metadata}
        return _reply(client.v1.refunds.create(refund, {"idempotency_key": key}).to_dict())


def look_up(payment: Payment) -> list[Reply] | None:
    key = payments.payment_key(payment.order_id)
    try:
        return [_reply(refund) for refund in _listed(_target(payment)) if _metadata(refund).get("refund_key") == key]
    except PaymentRefusedError:  # as for an API key that may not read
        return None


def refunds_since(moment: datetime) -> Iterator[tuple[str | None, Reply]]:
    """All of the account's refunds, newest first. Those that these flows made come with their order's id."""
    for refund in takewhile(lambda refund: refund["created"] >= moment.timestamp(), _listed({})):
        ours = _metadata(refund) if "refund_key" in _metadata(refund) else {}
        yield ours.get("order_id"), _reply(refund)


def _listed(which: Any) -> Iterator[dict[str, Any]]:
    with _calling() as client:
        for refund in client.v1.refunds.list(which | {"limit": 100}).auto_paging_iter():
            yield refund.to_dict()


def _target(payment: Payment) -> dict[str, Any]:
    return {"payment_intent" if str(payment.payment_id).startswith("pi_") else "charge": payment.payment_id}


def _amount(payment: Payment) -> int | None:
    currency = payment.currency or money.USD
    amount = money.amount(payment.amount_cents, currency).scaleb(_DECIMALS[currency])
    return int(amount) if amount == int(amount) else None


def _metadata(refund: dict[str, Any]) -> dict[str, str]:
    return refund.get("metadata") or {}


def _reply(refund: dict[str, Any]) -> Reply:
    status = refund.get("status")
    reply = Reply(payments.status_of(status), refund.get("id"), str(refund.get("failure_reason") or status))
    if (currency := str(refund.get("currency")).upper()) not in _DECIMALS:
        return reply
    cents = refund["amount"] * 10 ** money.DECIMALS[currency] // 10 ** _DECIMALS[currency]
    return reply._replace(amount_cents=cents, currency=currency)


@contextmanager
def _calling() -> Iterator["stripe.StripeClient"]:
    connected = client()
    import stripe

    try:
        yield connected
    except stripe.StripeError as error:
        if error.http_status is None:
            raise PaymentUnavailableError(f"The payment service did not answer ({type(error).__name__})") from error
        code = 429 if isinstance(error, stripe.RateLimitError) else error.http_status  # some come as a 400
        raise payments.error_for(code, error.user_message or "", (error.headers or {}).get("Retry-After")) from error


def client() -> "stripe.StripeClient":
    assert settings.stripe_api_key is not None
    base = str(settings.stripe_api_base).rstrip("/") if settings.stripe_api_base else None
    return _client(settings.stripe_api_key.get_secret_value(), base, settings.payments_timeout_seconds, os.getpid())


@cache
def _client(key: str, base: str | None, timeout: float, process: int) -> "stripe.StripeClient":
    try:
        import requests
        import stripe
    except ImportError as error:
        raise OrchestratorError(f"Stripe's library is missing ({error}). Install orchestrator[stripe].") from None
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=1000))
    return stripe.StripeClient(
        key,
        base_addresses={"api": base} if base else {},
        max_network_retries=0,  # a repeat must go through the ledger, which knows that it is one
        http_client=stripe.RequestsClient(timeout=timeout, session=session),
    )


SERVICE = Service("stripe", send, look_up)
