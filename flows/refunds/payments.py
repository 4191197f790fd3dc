"""What is sent to a payment service, and what its answers mean."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import quote

_LONGEST_WAIT_SECONDS = 300


class Payment(NamedTuple):
    order_id: str
    amount_cents: int
    currency: str | None = None
    payment_id: str | None = None


class Status(Enum):
    PAID = auto()
    PENDING = auto()
    FAILED = auto()


class Reply(NamedTuple):
    """A refund as the service has it. The amount and its currency are there if the service gives them."""

    status: Status
    refund_id: str | None = None
    detail: str = ""
    amount_cents: int | None = None
    currency: str | None = None


class Service(NamedTuple):
    name: str
    send: Callable[[Payment], Reply]
    look_up: Callable[[Payment], list[Reply] | None]
    """The refunds that were made under the order's key, or None if there is no way to ask."""


class PaymentError(Exception):
    """`retry_after` is the least wait before the next attempt, in seconds: the engine reads it."""

    def __init__(
        self, message: str, amount_cents: int | None = None, retry_after: float = 0, refund_id: str | None = None
    ) -> None:
        super().__init__(message)
        self.amount_cents, self.retry_after, self.refund_id = amount_cents, retry_after, refund_id


class PaymentUnavailableError(PaymentError):
    """The service may or may not have paid. Asking again with the same key is safe while it remembers the key."""


class PaymentRefusedError(PaymentError):
    """The service said no, and would say it again."""


def payment_key(order_id: str) -> str:
    """Made from the order alone, so that every run, batch and attempt sends the same key. It must never change."""
    name = quote(order_id, safe="")
    return f"refund-{name}" if len(name) <= 100 else f"refund:{hashlib.sha256(order_id.encode()).hexdigest()}"


def status_of(word: object) -> Status:
    """What the `status` of a successful answer means."""
    word = str(word).strip().lower()
    if word in ("failed", "canceled", "cancelled"):
        return Status.FAILED
    if word in ("pending", "requires_action", "processing", "queued"):
        return Status.PENDING
    if word in ("error", "failure", "declined", "denied", "refused", "rejected", "unknown"):
        # No success, and no promise either that the money stayed.
        raise PaymentUnavailableError(f"The payment service gave the unclear status {word!r}")
    return Status.PAID


def error_for(code: int, text: str, retry_after: str | None) -> PaymentError:
    """For an answer that is no success. A redirect is no refusal: it may follow a payment."""
    answer = f"HTTP {code} {text[:200]!r}"
    if 400 <= code < 500 and code not in (408, 409, 429):
        return PaymentRefusedError(f"The payment service refused the refund: {answer}")
    return PaymentUnavailableError(f"The payment service is unavailable: {answer}", retry_after=_seconds(retry_after))


def _seconds(retry_after: str | None) -> float:
    text = (retry_after or "").strip()
    if text.isdecimal():
        return min(float(text), _LONGEST_WAIT_SECONDS)
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return 0
    wait = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)
    return min(max(wait.total_seconds(), 0), _LONGEST_WAIT_SECONDS)
