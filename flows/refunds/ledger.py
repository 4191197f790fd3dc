"""Pays an approved case once, however many executions try and wherever one of them dies.

Three steps, each safe to repeat: note the attempt, post the payment under the order's key, write the ledger.
The key stops a second payment while the service remembers it. The attempt's row says since when the money may have
left, and tells a repeated execution that it has decided to pay and whether the ledger's row is its own, so that
exactly one execution reports `refunded`.
"""

from contextlib import suppress
from enum import Enum, auto
from functools import partial

from flows.refunds import money, policy, shop, stripe_service, transactions
from flows.refunds.attempts import NO_SERVICE, Attempt
from flows.refunds.cases import Case, Interruption, Outcome, Stage, sentences
from flows.refunds.payments import Payment, PaymentRefusedError, PaymentUnavailableError
from flows.refunds.rows import Ask
from flows.refunds.settlement import Settlement
from flows.refunds.transactions import Found


def open_case(order_id: str, payer: str | None = None, ask: Ask | None = None) -> Case:
    """The policy's decision on the shop's facts, unless `payer` has begun to pay: the money may have left by now."""
    history, record = transactions.read(order_id)
    if isinstance(record, shop.OrderError):
        raise record
    order = record.order
    if order.order_id != order_id:  # the shop spells it otherwise, and payments go by that
        history, _ = transactions.read(order.order_id)
    if begun := history.of(payer):
        case = Case.open(order, record.chargeback_open, record.prior_refunds)
        return case.of(begun.payment.amount_cents).at(Stage.AUTO_APPROVE, policy.AUTOMATIC)
    case = Case.open(order, record.chargeback_open, record.prior_refunds, ask.cents(order) if ask else None)
    before = history.result(order.currency)
    return case.ended(before) if before and before.outcome is Outcome.ALREADY_REFUNDED else case


def settle(case: Case, payer: str, *, last_attempt: bool = False) -> Case:
    """`payer` names the execution, the same on each of its attempts. Gives a closed case, or one that needs a person.

    It raises `PaymentRefusedError` or `OrderError` only if no payment of the order is open.
    """
    if case.stage not in (Stage.AUTO_APPROVE, Stage.APPROVED):
        raise ValueError(f"Order {case.order_id!r} is at {case.stage} and must not be paid")
    payout = _Payout(case, payer)
    try:
        return payout.pay()
    except PaymentUnavailableError as error:
        if not last_attempt:
            error.amount_cents = case.amount_cents
            raise
        return payout.give_up(str(error))


class _Step(Enum):
    LOOK_UP = auto()
    POST = auto()
    REPEAT = auto()


class _Payout:
    def __init__(self, case: Case, payer: str) -> None:
        self.interruption = case.interruption
        self.case = case.interrupted(case.interruption.stage, None) if case.interruption else case
        self.settlement = Settlement(case.order_id, case.customer_id)
        service = self.settlement.service
        payment = Payment(case.order_id, case.amount_cents, case.currency)
        self.attempt = Attempt(payer, payment, service.name if service else NO_SERVICE)

    def pay(self) -> Case:
        settlement, looked_up = self.settlement, False
        if self.interruption:
            settlement.resolve(self.interruption.doubt, self.attempt)
        while (step := settlement.change(partial(self._next_step, looked_up))) is _Step.LOOK_UP:
            was_pending = settlement.history.pending
            could_ask, looked_up = settlement.look_up(self.attempt), True
            if settlement.history.pending and (could_ask or not settlement.can_repeat):
                return self._ended()
            if was_pending and not settlement.history.open:
                return self._ended()
            if settlement.history.open and not could_ask and not settlement.can_repeat:
                doubt = settlement.doubt(self.case.currency)
                return self.case.interrupted(Stage.MANUAL_REVIEW, Interruption(doubt=doubt, stage=self.case.stage))
        if isinstance(step, Case):
            return step
        settlement.post(self.attempt, is_first=step is _Step.POST)
        return self._ended()

    def give_up(self, trouble: str) -> Case:
        self.settlement.trouble = trouble
        if own := self.settlement.history.of(self.attempt.payer):
            self.settlement.keep(own, Outcome.UNKNOWN)
        with suppress(PaymentUnavailableError):  # Stripe keeps a 500 under the key too, and may have paid
            self.settlement.look_up(self.attempt)
        return self._ended()

    def _next_step(self, looked_up: bool, found: Found) -> Case | _Step:
        earlier = self.settlement.history.open
        if self.settlement.history.refunded_cents is not None:
            return self._ended()
        if earlier and not (looked_up and self.settlement.can_repeat):
            return _Step.LOOK_UP
        return self._begin(found) or (_Step.REPEAT if earlier else _Step.POST)

    def _begin(self, record: Found) -> Case | None:
        """Notes the attempt, or gives what becomes of the case instead."""
        history, service = self.settlement.history, self.settlement.service
        if (own := history.of(self.attempt.payer)) and not own.recorded:
            self.attempt = own  # the money may have left already, so it is too late to decide otherwise
            return None
        try:
            if isinstance(record, shop.OrderError):
                raise record
            stopped = _reconsidered(self.case, record)
            payment = self._payment(record)
        except shop.OrderError as error:
            if not history.open:
                raise
            self.settlement.trouble = str(error)
            return self._ended()
        if stopped:
            return stopped
        self.attempt = Attempt(self.attempt.payer, payment, self.attempt.service)
        if service is None:
            history.record(self.attempt)
            return self._ended()
        history.note(self.attempt)
        return None

    def _payment(self, record: shop.Record) -> Payment:
        """Under a key that is in use, only what was sent before."""
        payment = self.attempt.payment._replace(payment_id=record.payment_id)
        for earlier in self.settlement.history.open:
            payment = earlier.payment
            if (payment.amount_cents, payment.currency or self.case.currency) != self.attempt.payment[1:3]:
                raise shop.OrderError(f"An earlier payment, for another amount than {self.case.amount_shown}, is open")
        if self.settlement.service is stripe_service.SERVICE and (obstacle := stripe_service.obstacle(payment)):
            raise shop.OrderError(obstacle)
        return payment

    def _ended(self) -> Case:
        case, settlement = self.case, self.settlement
        result = settlement.history.result(case.currency, self.attempt.payer, case.reason, settlement.trouble)
        if result is None:
            refund_id = next(reversed(settlement.failed), None)
            raise PaymentRefusedError(settlement.trouble, case.amount_cents, refund_id=refund_id)
        if result.outcome is Outcome.REFUNDED and result.currency != case.currency:
            result.reason = sentences(result.reason, f"It was paid in {result.currency}, not in {case.currency}")
        return case.ended(result)


def _reconsidered(case: Case, record: shop.Record) -> Case | None:
    """What becomes of the case instead, if something that happened since the decision stops its payment."""
    order = record.order
    if record.chargeback_open:
        return case.decided(chargeback_open=True)
    if order.amount_cents != case.order_cents or (order.currency != case.currency and case.terms):
        raise shop.OrderError(
            f"The amount of order {case.order_id!r} changed from {money.show(case.order_cents, case.currency)} to "
            f"{money.show(order.amount_cents, order.currency)} after the decision. Submit the order again"
        )
    if order.currency != case.currency:
        reason = f"It was decided as {case.amount_shown}, but the order is in {order.currency}"
        return case.of(case.amount_cents, order.currency).at(Stage.MANUAL_REVIEW, reason)
    if case.stage is Stage.AUTO_APPROVE:
        # A customer's orders are decided side by side, and each may have seen the history without the others.
        latest = case.decided(prior_refunds_12mo=record.prior_refunds)
        if latest.stage is not Stage.AUTO_APPROVE:
            return latest
    return None
