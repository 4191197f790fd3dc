"""An order's row in the ledger and its attempts, as they are read and written."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time, timedelta
from typing import Any

from sqlalchemy import Connection, RowMapping, bindparam, func, select

from flows.refunds import url_service
from flows.refunds.cases import ONLY_RECORDED, REFUNDED_BEFORE, Outcome, Result, sentences
from flows.refunds.database import ASKED, today
from flows.refunds.payments import Payment, payment_key
from flows.refunds.settings import settings
from flows.refunds.tables import refund_attempts as table
from flows.refunds.tables import refunds

NO_SERVICE = "none"
PENDING = "The payment service has taken the refund and not yet paid it. Its signal or reconcile settles it"
UNKNOWN = "The refund may have been paid. The flow reconcile settles it"

_ID = bindparam("id", type_=table.c.order_id.type)
_CENTS = select(func.coalesce(refunds.c.amount_cents, 0)).where(refunds.c.order_id == ASKED.c.value).scalar_subquery()
# One statement, so that the ledger and the attempts are of one moment.
_READ = select(ASKED.c.value, _CENTS.label("refunded_cents"), table).select_from(
    ASKED.outerjoin(table, table.c.order_id == ASKED.c.value)
)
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

    def note(self, attempt: Attempt) -> None:
        """Adds the attempt, or replaces its payer's."""
        self.attempts = [*(other for other in self.attempts if other.payer != attempt.payer), attempt]

    def forget(self, names: Collection[str]) -> None:
        """For attempts that are known not to have paid."""
        self.attempts = [attempt for attempt in self.attempts if attempt.name not in names]

    def record(self, attempt: Attempt) -> None:
        """Enters the refund in the ledger. The other attempts sent the same key, so this accounts for them too."""
        self.refunded_cents = attempt.payment.amount_cents
        self.attempts = [replace(attempt, outcome=None, recorded=True)]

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
    return read_many(connection, [order_id])[order_id]


def read_many(connection: Connection, order_ids: list[str]) -> dict[str, History]:
    histories = {order_id: History(order_id) for order_id in order_ids}
    for row in connection.execute(_READ, {"asked": order_ids}).mappings():
        history = histories[row["value"]]
        history.refunded_cents = row["refunded_cents"]
        if row["payer"] is not None:
            history.attempts.append(_attempt(row))
    return histories


def unsettled(connection: Connection) -> list[str]:
    histories = read_many(connection, list(connection.scalars(_UNSETTLED)))
    return [order_id for order_id, history in histories.items() if history.open]


def save(connection: Connection, changes: list[tuple[History, History]]) -> None:
    """Each change is a history as it was read in this transaction, and as it is to be."""
    recorded, forgotten, replaced, noted = [], [], [], []
    for before, after in changes:
        order_id = after.order_id
        if after.refunded_cents != before.refunded_cents:
            row = {"order_id": order_id, "amount_cents": after.refunded_cents, "refunded_on": today()}
            recorded.append(row | {"idempotency_key": payment_key(order_id)})
        forgotten += [{"id": order_id, "whose": old.payer} for old in before.attempts if not after.of(old.payer)]
        for attempt in after.attempts:
            if (old := before.of(attempt.payer)) is None:
                noted.append(_row(attempt))
            elif old != attempt:
                replaced.append(_row(attempt) | {"id": order_id, "whose": attempt.payer})
    for statement, rows in ((_RECORD, recorded), (_FORGET, forgotten), (_REPLACE, replaced), (_NOTE, noted)):
        if rows:
            connection.execute(statement, rows)


def _row(attempt: Attempt) -> dict[str, Any]:
    day = attempt.began.date()
    return attempt.payment._asdict() | {
        "payer": attempt.payer,
        "started_on": day,
        "started_second": (attempt.began - datetime.combine(day, time(), UTC)).total_seconds(),
        "service": attempt.service,
        "refund_id": attempt.refund_id,
        "outcome": attempt.outcome and attempt.outcome.value,
        "recorded": attempt.recorded,
    }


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
