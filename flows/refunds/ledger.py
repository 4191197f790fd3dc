"""Pays an approved case once, however many executions try and wherever one of them dies.

Three steps, each safe to repeat: note the attempt, post the payment under the order's key, write the ledger.
No lock is held while the payment service is called. The key stops a second payment; the attempt's row tells a
repeated execution whether the ledger entry is its own, so that exactly one execution reports `refunded`.
"""

from sqlalchemy import ColumnElement, Connection, select

from flows.refunds import payments, policy, shop
from flows.refunds.cases import Case, Outcome, Stage
from flows.refunds.database import today, writing
from flows.refunds.tables import refund_attempts as attempts
from flows.refunds.tables import refunds


def settle(case: Case, payer: str) -> Case:
    """`payer` names the execution, the same on each of its attempts. Gives a closed case, or one that needs review."""
    if case.stage not in (Stage.AUTO_APPROVE, Stage.APPROVED):
        raise ValueError(f"Order {case.order_id!r} is at {case.stage} and must not be paid")
    lock = case.customer_id or case.order_id
    with writing(lock) as connection:
        if stopped := _settled(connection, case, payer) or _begin(connection, case, payer):
            return stopped
    try:
        payments.send(case.order_id, case.amount_cents)
    except payments.PaymentRefusedError:
        with writing(lock) as connection:
            if settled := _settled(connection, case, payer):
                return settled
            connection.execute(attempts.delete().where(_attempt(case, payer)))
        raise
    with writing(lock) as connection:
        return _settled(connection, case, payer) or _record(connection, case, payer)


def _settled(connection: Connection, case: Case, payer: str) -> Case | None:
    """The closed case, if the ledger has the order."""
    if shop.refunded_cents(connection, case.order_id) is None:
        return None
    if connection.scalar(select(attempts.c.recorded).where(_attempt(case, payer))):
        return case.closed(Outcome.REFUNDED, case.reason)
    return case.already_refunded()


def _begin(connection: Connection, case: Case, payer: str) -> Case | None:
    """Notes the attempt, unless something that happened since the decision stops the case."""
    unfinished = select(attempts.c.payer, attempts.c.amount_cents).where(
        attempts.c.order_id == case.order_id, ~attempts.c.recorded
    )
    amounts = {row.payer: row.amount_cents for row in connection.execute(unfinished)}
    if payer in amounts:
        return None  # the money may have left already, so it is too late to decide otherwise
    if set(amounts.values()) - {case.amount_cents}:
        raise shop.OrderError(
            f"An earlier payment of order {case.order_id!r}, for another amount, may have gone through. "
            "Check with the payment service, then delete the order's rows in refund_attempts"
        )
    if shop.chargeback_open(connection, case.order_id):
        return case.decided(chargeback_open=True)
    if case.stage is Stage.AUTO_APPROVE:
        # A customer's orders are decided side by side, and each sees the history without the others.
        latest = case.decided(prior_refunds_12mo=_refunds_made_or_begun(connection, case.order_id))
        if latest.stage is not Stage.AUTO_APPROVE:
            return latest
    _note(connection, case, payer, recorded=False)
    return None


def _refunds_made_or_begun(connection: Connection, order_id: str) -> int:
    begun = select(attempts.c.order_id).where(
        attempts.c.order_id.in_(shop.siblings(order_id)),
        attempts.c.started_on >= today() - policy.HISTORY,
        ~attempts.c.recorded,
    )
    return len(connection.execute(shop.refunded_siblings(order_id).union(begun)).all())


def _record(connection: Connection, case: Case, payer: str) -> Case:
    connection.execute(
        refunds.insert().values(
            order_id=case.order_id,
            amount_cents=case.amount_cents,
            refunded_on=today(),
            idempotency_key=payments.payment_key(case.order_id),
        )
    )
    # The other attempts sent the same key, so this entry accounts for them too.
    connection.execute(attempts.delete().where(attempts.c.order_id == case.order_id))
    _note(connection, case, payer, recorded=True)
    return case.closed(Outcome.REFUNDED, case.reason)


def _note(connection: Connection, case: Case, payer: str, *, recorded: bool) -> None:
    row = {"order_id": case.order_id, "payer": payer, "amount_cents": case.amount_cents, "started_on": today()}
    connection.execute(attempts.insert(), row | {"recorded": recorded})


def _attempt(case: Case, payer: str) -> ColumnElement[bool]:
    return (attempts.c.order_id == case.order_id) & (attempts.c.payer == payer)
