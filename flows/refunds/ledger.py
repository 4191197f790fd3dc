"""Pays an approved case once, however many executions try and wherever one of them dies.

Three steps, each safe to repeat: note the attempt, post the payment under the order's key, write the ledger.
No lock is held while the payment service is called. The key stops a second payment; the attempt's row tells a
repeated execution that it has decided to pay and whether the ledger entry is its own, so that exactly one execution
reports `refunded`.
"""

from sqlalchemy import Connection, bindparam, select

from flows.refunds import payments, policy, shop
from flows.refunds.cases import Case, Outcome, Stage
from flows.refunds.database import reading, today, writing
from flows.refunds.settings import settings
from flows.refunds.tables import refund_attempts as attempts
from flows.refunds.tables import refunds

_OF_ORDER = attempts.c.order_id == bindparam("id")
_OWN = _OF_ORDER & (attempts.c.payer == bindparam("payer"))
_OWN_ATTEMPT = select(attempts.c.amount_cents, attempts.c.recorded).where(_OWN)
_UNFINISHED = select(attempts.c.payer, attempts.c.amount_cents).where(_OF_ORDER, ~attempts.c.recorded)
_FORGET_OWN, _FORGET_ALL = attempts.delete().where(_OWN), attempts.delete().where(_OF_ORDER)
_NOTE, _RECORD = attempts.insert(), refunds.insert()


def open_case(order_id: str, payer: str | None = None) -> Case:
    """The policy's decision on the shop's facts, unless `payer` has begun to pay: the money may have left by now."""
    with reading() as connection:
        order = shop.order(connection, order_id)
        case = Case.open(order, shop.chargeback_open(connection, order_id), shop.prior_refunds(connection, order_id))
        begun = connection.execute(_OWN_ATTEMPT, {"id": order_id, "payer": payer}).first() if payer else None
    if begun is None:
        return case
    case = case.model_copy(update={"amount_cents": begun.amount_cents, "outcome": None})
    return case.at(Stage.AUTO_APPROVE, policy.AUTOMATIC)


def settle(case: Case, payer: str) -> Case:
    """`payer` names the execution, the same on each of its attempts. Gives a closed case, or one that needs review."""
    if case.stage not in (Stage.AUTO_APPROVE, Stage.APPROVED):
        raise ValueError(f"Order {case.order_id!r} is at {case.stage} and must not be paid")
    lock = case.customer_id or case.order_id
    with writing(lock) as connection:
        if settled := _settled(connection, case, payer):
            return settled
        unfinished = {row.payer: row.amount_cents for row in connection.execute(_UNFINISHED, {"id": case.order_id})}
        _check_amounts(case, set(unfinished.values()))
        # On a repeat the money may have left already, so it is too late to decide otherwise.
        first = payer not in unfinished
        if first and (stopped := _reconsidered(connection, case)):
            return stopped
        if settings.payments_url is None:
            return _record(connection, case, payer)
        if first:
            _note(connection, case, payer, recorded=False)
    try:
        payments.send(case.order_id, case.amount_cents)
    except payments.PaymentRefusedError:
        with writing(lock) as connection:
            if settled := _settled(connection, case, payer):
                return settled
            if first:  # the refusal of a repeat does not say what became of the call before it
                connection.execute(_FORGET_OWN, {"id": case.order_id, "payer": payer})
        raise
    with writing(lock) as connection:
        return _settled(connection, case, payer) or _record(connection, case, payer)


def _settled(connection: Connection, case: Case, payer: str) -> Case | None:
    """The closed case, if the ledger has the order."""
    if not shop.is_refunded(connection, case.order_id):
        return None
    own = connection.execute(_OWN_ATTEMPT, {"id": case.order_id, "payer": payer}).first()
    return case.closed(Outcome.REFUNDED, case.reason) if own and own.recorded else case.already_refunded()


def _check_amounts(case: Case, perhaps_paid: set[int]) -> None:
    if perhaps_paid - {case.amount_cents}:
        raise shop.OrderError(
            f"An earlier payment of order {case.order_id!r}, for another amount, may have gone through. "
            "Check with the payment service, then delete the order's rows in refund_attempts"
        )


def _reconsidered(connection: Connection, case: Case) -> Case | None:
    """What becomes of the case instead, if something that happened since the decision stops its payment."""
    if shop.chargeback_open(connection, case.order_id):
        return case.decided(chargeback_open=True)
    if (cents := shop.order(connection, case.order_id).amount_cents) != case.amount_cents:
        raise shop.OrderError(
            f"The amount of order {case.order_id!r} changed from {case.facts.amount_usd:,} to "
            f"{policy.dollars(cents):,} USD after the decision. Submit the order again"
        )
    if case.stage is Stage.AUTO_APPROVE:
        # A customer's orders are decided side by side, and each may have seen the history without the others.
        latest = case.decided(prior_refunds_12mo=shop.prior_refunds(connection, case.order_id))
        if latest.stage is not Stage.AUTO_APPROVE:
            return latest
    return None


def _record(connection: Connection, case: Case, payer: str) -> Case:
    row = {"order_id": case.order_id, "amount_cents": case.amount_cents, "refunded_on": today()}
    connection.execute(_RECORD, row | {"idempotency_key": payments.payment_key(case.order_id)})
    # The other attempts sent the same key, so this entry accounts for them too.
    connection.execute(_FORGET_ALL, {"id": case.order_id})
    _note(connection, case, payer, recorded=True)
    return case.closed(Outcome.REFUNDED, case.reason)


def _note(connection: Connection, case: Case, payer: str, *, recorded: bool) -> None:
    row = {"order_id": case.order_id, "payer": payer, "amount_cents": case.amount_cents, "started_on": today()}
    connection.execute(_NOTE, row | {"recorded": recorded})
