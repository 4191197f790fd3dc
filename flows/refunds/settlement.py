"""Finds out from the payment service what becomes of an order's attempts, and writes it down.

Each step is safe to repeat, and none holds a connection while it waits for the service. An attempt is forgotten only
when it is known not to have paid.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from flows.refunds import stripe_service, transactions, url_service
from flows.refunds.attempts import Attempt, History
from flows.refunds.cases import Doubt, Outcome
from flows.refunds.payments import Payment, PaymentRefusedError, PaymentUnavailableError, Reply, Service, Status
from flows.refunds.settings import settings
from flows.refunds.transactions import Found

T = TypeVar("T")


def current_service() -> Service | None:
    if settings.stripe_api_key:
        stripe_service.client()  # a missing library must show before an attempt is noted
        return stripe_service.SERVICE
    return url_service.SERVICE if settings.payments_url else None


def has_service() -> bool:
    return bool(settings.stripe_api_key or settings.payments_url)


class Settlement:
    """`history` is the order's as it was last read or written, and `trouble` what the service last said against it."""

    def __init__(self, order_id: str, customer_id: str | None) -> None:
        self.service = current_service()
        self.history = History(order_id)
        self.trouble = ""
        self.failed: dict[str | None, Reply] = {}  # the refunds that the service reports as failed, by their id
        self._customer_id = customer_id

    def change(self, step: Callable[[Found], T]) -> T:
        """Runs `step`, with the order's record, on `history` as the shop has it now. See `transactions.change`."""

        def on(history: History, found: Found) -> T:
            self.history = history
            return step(found)

        return transactions.change(self.history.order_id, self._customer_id, on)

    @property
    def can_repeat(self) -> bool:
        """Whether the key still stops a second payment."""
        return self._same_service and all(attempt.key_is_remembered for attempt in self.history.open)

    @property
    def _same_service(self) -> bool:
        return all(self.service and attempt.service == self.service.name for attempt in self.history.open)

    def post(self, attempt: Attempt, *, is_first: bool) -> None:
        """`is_first` says that nothing under the key can have paid before. `attempt` must have been noted."""
        assert self.service is not None
        sent = self.history.open
        try:
            reply = self.service.send(attempt.payment)
        except PaymentRefusedError as error:
            self.trouble = str(error)
            with suppress(PaymentUnavailableError):  # it may refuse because it has paid
                self.look_up(attempt)
            if is_first and not self.history.pending:
                self._forget([attempt])
            else:  # the refusal of a repeat does not say what became of the call before it
                self.keep(attempt, Outcome.UNKNOWN)
        except PaymentUnavailableError:
            self.keep(attempt)
            raise
        else:
            # A service repeats its first answer, also when the refund has failed since.
            self._conclude(attempt, self.failed.get(reply.refund_id, reply) if reply.refund_id else reply, sent)

    def look_up(self, credit_to: Attempt | None = None) -> bool:
        """Whether the service could be asked. A refund that it has is `credit_to`'s if the amount is the same."""
        earlier, pending = self.history.open, self.history.pending
        if not (earlier and self.service and self._same_service):
            return False
        found = self.service.look_up(earlier[0].payment)
        if found is None:
            return False
        self.failed |= {reply.refund_id: reply for reply in found if reply.status is Status.FAILED}
        live = sorted((r for r in found if r.status is not Status.FAILED), key=lambda r: r.status is Status.PENDING)
        if live:
            self._conclude(self._credited(credit_to), live[0], earlier)
        elif pending and pending.refund_id in self.failed:
            self._conclude(pending, self.failed[pending.refund_id], earlier)
        elif not pending and not earlier[0].key_is_remembered:
            # A younger attempt stays: its post may still be on its way.
            self.trouble = self.trouble or "The payment service has no such refund"
            self._forget([attempt for attempt in earlier if not attempt.key_is_remembered])
        return True

    def apply_signal(self, reply: Reply) -> None:
        """Takes the service's signal about an open payment. Stripe's is only a reason to look that up.

        A failure frees the order to be paid again, and may be left over from an earlier refund. So it counts only for
        a pending refund, and must name that if it has an id.
        """
        self.change(lambda _: None)
        if not self.history.open or (attempt := self._credited(None)).service == stripe_service.SERVICE.name:
            return
        if reply.status is Status.FAILED:
            fits = attempt is self.history.pending and attempt.refund_id in (None, reply.refund_id)
        else:
            fits = not (reply.refund_id and attempt.refund_id) or reply.refund_id == attempt.refund_id
        if fits:
            self._conclude(attempt, reply, self.history.open)

    def doubt(self, currency: str) -> Doubt:
        earlier = self.history.open
        return Doubt(
            attempts=[attempt.name for attempt in earlier],
            order_id=self.history.order_id,
            amount_cents=earlier[0].payment.amount_cents,
            currency=earlier[0].payment.currency or currency,
            sent_on=earlier[0].began.date().isoformat(),
        )

    def resolve(self, doubt: Doubt, credit_to: Attempt | None = None) -> None:
        """Takes a person's answer, which holds only for the attempts that they were asked about."""

        def step(_: Found) -> None:
            if doubt.paid and self.history.refunded_cents is None:
                attempt = self._credited(credit_to) if self.history.open else None
                payment = Payment(doubt.order_id, doubt.amount_cents, doubt.currency)
                if attempt is None or attempt.payment.amount_cents != doubt.amount_cents:
                    attempt = Attempt("a person", payment, url_service.SERVICE.name)
                self.history.record(replace(attempt, refund_id=doubt.refund_id or attempt.refund_id))
            elif doubt.paid is False and self.history.open:
                self.trouble = "A person found that it was not paid"
                self.history.forget(doubt.attempts)

        self.change(step)

    def keep(self, attempt: Attempt, outcome: Outcome | None = None) -> None:
        """Sees that an attempt which may have paid is noted, even if another execution has forgotten it meanwhile."""

        def step(history: History) -> None:
            noted = history.of(attempt.payer)
            if noted is None or (outcome and not noted.outcome):
                history.note(replace(noted or attempt, outcome=outcome))

        self._unless_refunded(step)

    def _credited(self, credit_to: Attempt | None) -> Attempt:
        earlier = self.history.pending or self.history.open[0]
        if credit_to is None or credit_to.payment.amount_cents != earlier.payment.amount_cents:
            return earlier
        return self.history.of(credit_to.payer) or replace(earlier, payer=credit_to.payer)

    def _conclude(self, attempt: Attempt, reply: Reply, sent: list[Attempt]) -> None:
        if reply.status is Status.FAILED:
            self.trouble = f"The payment service reports that the refund failed: {reply.detail!r}"
            self.failed[reply.refund_id] = reply
            self._forget(sent)
            return
        payment = attempt.payment
        if reply.amount_cents is not None:
            payment = payment._replace(amount_cents=reply.amount_cents, currency=reply.currency)
        attempt = replace(attempt, payment=payment, refund_id=reply.refund_id or attempt.refund_id)
        if reply.status is Status.PAID:
            self._unless_refunded(lambda history: history.record(attempt))
        else:
            self._unless_refunded(lambda history: history.note(replace(attempt, outcome=Outcome.PENDING)))

    def _forget(self, unpaid: list[Attempt]) -> None:
        self._unless_refunded(lambda history: history.forget([attempt.name for attempt in unpaid]))

    def _unless_refunded(self, step: Callable[[History], None]) -> None:
        self.change(lambda _: step(self.history) if self.history.refunded_cents is None else None)
