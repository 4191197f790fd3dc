"""Where the ledger and Stripe differ. It changes neither."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta

from pydantic import BaseModel
from sqlalchemy import select

from flows.refunds import attempts, money, shop, stripe_service
from flows.refunds.attempts import History
from flows.refunds.database import reading, today
from flows.refunds.payments import Payment, Reply, Status, payment_key
from flows.refunds.tables import refunds


class Difference(BaseModel):
    order_id: str | None
    refund_id: str | None
    ledger: str
    service: str


def differences(days: int) -> list[Difference]:
    since = today() - timedelta(days)
    with reading() as connection:
        recent = select(refunds.c.order_id, refunds.c.idempotency_key).where(refunds.c.refunded_on >= since)
        # The shop's own rows were not paid from here.
        order_ids = [order_id for order_id, key in connection.execute(recent) if key == payment_key(order_id)]
    listed: dict[str, list[Reply]] = defaultdict(list)
    found = []
    for order_id, reply in stripe_service.refunds_since(datetime.combine(since, time(), UTC)):
        if order_id is not None:
            listed[order_id].append(reply)
        elif reply.status is not Status.FAILED:
            made = f"{_shown(reply)}, not made by these flows"
            found.append(Difference(order_id=None, refund_id=reply.refund_id, ledger="nothing", service=made))
    return [*_of_orders(sorted({*order_ids, *listed}), listed), *found]


def _of_orders(order_ids: list[str], listed: dict[str, list[Reply]]) -> Iterator[Difference]:
    with reading() as connection:
        histories, records = attempts.read_many(connection, order_ids), shop.records(connection, order_ids)
    for order_id in order_ids:
        record, history = records[order_id], histories[order_id]
        currency = record.order.currency if isinstance(record, shop.Record) else None
        if history.open or not _difference(history, currency, listed[order_id]):
            continue
        # The list has its limit in time, and is older than what was just read from the ledger.
        known = [attempt.payment.payment_id for attempt in history.attempts]
        payment_id = next(filter(None, known), record.payment_id if isinstance(record, shop.Record) else None)
        latest = stripe_service.look_up(Payment(order_id, 0, currency, payment_id)) if payment_id else None
        if difference := _difference(history, currency, listed[order_id] if latest is None else latest):
            yield difference


def _difference(history: History, currency: str | None, replies: list[Reply]) -> Difference | None:
    entry = history.result(currency)
    currency = currency or (entry and entry.currency) or money.USD
    live = [
        (reply.amount_cents, reply.currency, reply.status) for reply in replies if reply.status is not Status.FAILED
    ]
    if live == ([] if entry is None else [(entry.amount_cents, currency, Status.PAID)]):
        return None
    return Difference(
        order_id=history.order_id,
        refund_id=replies[0].refund_id if replies else entry and entry.refund_id,
        ledger="nothing" if entry is None else f"{money.show(entry.amount_cents or 0, currency)} paid",
        service=" and ".join(map(_shown, replies)) or "nothing",
    )


def _shown(reply: Reply) -> str:
    amount = money.show(reply.amount_cents or 0, reply.currency) if reply.currency else "a refund"
    return f"{amount} {reply.status.name.lower()}"
