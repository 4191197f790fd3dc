"""An order's row in the ledger and its attempts, as they are read and written."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time, timedelta

from sqlalchemy import Connection, RowMapping, bindparam, func, select

from flows.refunds import shop, url_service
from flows.refunds.cases import ONLY_RECORDED, REFUNDED_BEFORE, Outcome, Result, sentences
from flows.refunds.database import today
from flows.refunds.payments import Payment, payment_key
from flows.refunds.settings import settings
from flows.refunds.tables import refund_attempts as table
from flows.refunds.tables import refunds

NO_SERVICE = "none"
PENDING = "The payment service has taken the refund and not yet paid it. The flow reconcile settles it"
UNKNOWN = "The refund may have been paid. The flow reconcile settles it"

_ID = bindparam("id", type_=table.c.order_id.type)
_IDS = bindparam("ids", type_=table.c.order_id.type, expanding=True)
_CENTS = func.coalesce(refunds.c.amount_cents, 0)
# One statement, so that the ledger and the attempts are of one moment.
_ledger = select(select(_CENTS).where(refunds.c.order_id == _ID).scalar_subquery().label("refunded_cents")).subquery()
_READ = select(_ledger, table).select_from(_ledger.outerjoin(table, table.c.order_id == _ID))
_ATTEMPTS_OF = select(table).where(table.c.order_id.in_(_IDS))
_REFUNDS_OF = select(refunds.c.order_id, _CENTS.label("cents")).where(refunds.c.order_id.in_(_IDS))
_UNSETTLED = select(table.c.order_id).where(~table.c.recorded).distinct().order_by(table.c.order_id)
_ONE = (table.c.order_id == _ID) & (table.c.payer == bindparam("whose"))
_FORGET, _REPLACE = table.delete().where(_ONE), table.update().where(_ONE)
_NOTE, _RECORD = table.insert(), refunds.insert()


@dataclass(frozen=True)
class Attempt:
    """An execution, the `payer`, has set out to pay. Until the ledger has the order, the money may have left."""

    payer: str
    payment: Payment
    service: str
    began: datetime = field(default_factory=lambda: datetime.now(UTC))
    refund_id: str | None = None
    outcome: Outcome | None = None
    recorded: bool = False

    @property
    def name(self) -> str:
        """Tells it from a later attempt of the same payer."""
        return f"{self.payer} {self.began.isoformat()}"

    @property
    def key_is_remembered(self) -> bool:
        """With a hundredth to spare, for a post on its way and for clocks that differ."""
        return (datetime.now(UTC) - self.began).total_seconds() < settings.payments_key_hours * 3600 * 0.99


@dataclass
class History:
    order_id: str
    refunded_cents: int | None = None  # None if the ledger lacks the order
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def open(self) -> list[Attempt]:
        """Those that may have paid and are not in the ledger, oldest first."""
        unsettled = [] if self.refunded_cents is not None else [a for a in self.attempts if not a.recorded]
        return sorted(unsettled, key=lambda attempt: attempt.began)

    @property
    def pending(self) -> Attempt | None:
        return next((attempt for attempt in self.open if attempt.outcome is Outcome.PENDING), None)

    def of(self, payer: str | None) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.payer == payer), None)

    def result(
        self, currency: str | None, payer: str | None = None, reason: str = "", trouble: str = ""
    ) -> Result | None:
        """None if no money can have moved. Only the payer that the ledger's row is due to gets `refunded`."""
        if self.refunded_cents is not None:
            attempt = next((attempt for attempt in self.attempts if attempt.recorded), None)
            own = attempt is not None and attempt.payer == payer
            outcome, reason = (Outcome.REFUNDED, reason) if own else (Outcome.ALREADY_REFUNDED, REFUNDED_BEFORE)
            reason = sentences(reason, ONLY_RECORDED if attempt and attempt.service == NO_SERVICE else "")
            cents = self.refunded_cents
        elif self.open:
            attempt = self.pending or self.open[0]
            outcome, reason = (Outcome.PENDING, PENDING) if self.pending else (Outcome.UNKNOWN, UNKNOWN)
            reason, cents = sentences(trouble, reason), attempt.payment.amount_cents
        else:
            return None
        return Result(
            order_id=self.order_id,
            outcome=outcome,
            amount_cents=cents,
            reason=reason,
            currency=(attempt and attempt.payment.currency) or currency,
            refund_id=attempt.refund_id if attempt else None,
        )


def read(connection: Connection, order_id: str) -> History:
    rows = connection.execute(_READ, {"id": order_id}).mappings().all()
    return History(order_id, rows[0]["refunded_cents"], [_attempt(row) for row in rows if row["payer"] is not None])


def read_many(connection: Connection, order_ids: list[str]) -> dict[str, History]:
    """The attempts are read first, so that a payment which ends meanwhile is seen as one or the other."""
    found = defaultdict(list)
    for row in shop.rows_for(connection, _ATTEMPTS_OF, order_ids):
        found[row["order_id"]].append(_attempt(row))
    refunded = {row["order_id"]: row["cents"] for row in shop.rows_for(connection, _REFUNDS_OF, order_ids)}
    return {order_id: History(order_id, refunded.get(order_id), found[order_id]) for order_id in order_ids}


def unsettled(connection: Connection) -> list[str]:
    histories = read_many(connection, list(connection.scalars(_UNSETTLED)))
    return [order_id for order_id, history in histories.items() if history.open]


def note(connection: Connection, history: History, attempt: Attempt) -> None:
    """Adds the attempt, or replaces its payer's."""
    payment, day = attempt.payment, attempt.began.date()
    row = payment._asdict() | {
        "payer": attempt.payer,
        "started_on": day,
        "started_second": (attempt.began - datetime.combine(day, time(), UTC)).total_seconds(),
        "service": attempt.service,
        "refund_id": attempt.refund_id,
        "outcome": attempt.outcome and attempt.outcome.value,
        "recorded": attempt.recorded,
    }
    if earlier := history.of(attempt.payer):
        connection.execute(_REPLACE, row | {"id": history.order_id, "whose": attempt.payer})
        history.attempts.remove(earlier)
    else:
        connection.execute(_NOTE, row)
    history.attempts.append(attempt)


def forget(connection: Connection, history: History, names: Iterable[str]) -> None:
    """For attempts that are known not to have paid."""
    names = set(names)
    for attempt in [attempt for attempt in history.attempts if attempt.name in names]:
        connection.execute(_FORGET, {"id": history.order_id, "whose": attempt.payer})
        history.attempts.remove(attempt)


def record(connection: Connection, history: History, attempt: Attempt) -> None:
    """Writes the ledger. The other attempts sent the same key, so this row accounts for them too."""
    order_id, cents = history.order_id, attempt.payment.amount_cents
    row = {"order_id": order_id, "amount_cents": cents, "refunded_on": today()}
    connection.execute(_RECORD, row | {"idempotency_key": payment_key(order_id)})
    forget(connection, history, [other.name for other in history.attempts if other.payer != attempt.payer])
    history.refunded_cents = cents
    note(connection, history, replace(attempt, outcome=None, recorded=True))


def _attempt(row: RowMapping) -> Attempt:
    """A row that has only the day counts from its first second, so it is never taken for younger than it is."""
    return Attempt(
        payer=row["payer"],
        payment=Payment(row["order_id"], row["amount_cents"], row["currency"], row["payment_id"]),
        service=row["service"] or url_service.SERVICE.name,
        began=datetime.combine(row["started_on"], time(), UTC) + timedelta(seconds=row["started_second"] or 0),
        refund_id=row["refund_id"],
        outcome=Outcome(row["outcome"]) if row["outcome"] else None,
        recorded=row["recorded"],
    )
