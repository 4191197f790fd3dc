"""The automa style: load an expense claim, audit it, ask an administrator, and pay it on "yes"."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Column, Connection, Integer, MetaData, Table, Text, select

from flows.refunds import limits, payments, url_service
from flows.refunds.database import SHOP_RETRY, writing
from flows.refunds.nodes import PAYMENT_RETRY
from flows.refunds.settings import settings
from orchestrator.automa import Event, GraphAutoma, worker

LIMIT_USD = Decimal("2500.00")
Outcome = Literal["paid", "declined", "failed_audit", "already_paid"]

ledger = Table(
    "reimbursements",
    MetaData(),
    Column("request_id", Integer, primary_key=True, autoincrement=False),
    Column("amount_cents", Integer, nullable=False),
    Column("payer", Text, nullable=False),
)


class Claim(BaseModel):
    request_id: int
    purpose: str
    amount_usd: Decimal


class Decision(BaseModel):
    request_id: int
    outcome: Outcome
    amount_usd: Decimal


SAMPLE_CLAIMS = {
    request_id: Claim(request_id=request_id, purpose=purpose, amount_usd=Decimal(amount))
    for request_id, purpose, amount in [
        (1, "Train tickets", "184.50"),
        (2, "Hotel, three nights", "1024.00"),
        (3, "Conference stand", "2500.00"),
        (4, "Team trip", "2500.01"),
    ]
}


class Reimbursement(GraphAutoma):
    """Audits an expense claim, asks an administrator, and pays it once."""

    @worker(is_start=True)
    async def load_record(self, request_id: int) -> Claim:
        if request_id not in SAMPLE_CLAIMS:
            raise LookupError(f"There is no claim {request_id}. The sample claims are {sorted(SAMPLE_CLAIMS)}")
        return SAMPLE_CLAIMS[request_id]

    @worker(dependencies=["load_record"], retry_config=SHOP_RETRY)
    async def audit(self, claim: Claim) -> None:
        with writing(ledger.name) as connection:
            paid = _payer(connection, claim) is not None
        if paid or claim.amount_usd > LIMIT_USD:
            self.ferry_to("report", claim, "already_paid" if paid else "failed_audit")
        else:
            self.ferry_to("ask_administrator", claim)

    @worker()
    async def ask_administrator(self, claim: Claim) -> None:
        feedback = self.interact_with_human(
            Event(event_type="request_approval", data=claim),
            message=f"Pay {claim.amount_usd:,} USD for claim {claim.request_id} ({claim.purpose})?",
            response_schema=Literal["yes", "no"],
        )
        if feedback.data == "yes":
            self.ferry_to("pay", claim)
        else:
            self.ferry_to("report", claim, "declined")

    @worker(retry_config=PAYMENT_RETRY, queue=settings.payments_queue, limits=[limits.payments])
    def pay(self, claim: Claim) -> None:
        """The payment's key is made from the claim, so nothing pays it again while the service remembers the key."""
        cents = int(claim.amount_usd * 100)
        with writing(ledger.name) as connection:
            payer = _payer(connection, claim)
        if payer is None:
            if settings.payments_url:
                reply = url_service.send(payments.Payment(f"claim {claim.request_id}", cents))
                if reply.status is payments.Status.FAILED:
                    raise payments.PaymentRefusedError(f"The payment service reports a failure: {reply.detail!r}")
                if reply.status is payments.Status.PENDING:
                    raise payments.PaymentUnavailableError("The payment is pending, and is not booked until it is paid")
            with writing(ledger.name) as connection:
                if (payer := _payer(connection, claim)) is None:
                    payer = self.idempotency_key
                    connection.execute(
                        ledger.insert().values(request_id=claim.request_id, amount_cents=cents, payer=payer)
                    )
        self.ferry_to("report", claim, "paid" if payer == self.idempotency_key else "already_paid")

    @worker(is_output=True)
    async def report(self, claim: Claim, outcome: Outcome) -> Decision:
        return Decision(request_id=claim.request_id, outcome=outcome, amount_usd=claim.amount_usd)


def _payer(connection: Connection, claim: Claim) -> str | None:
    ledger.create(connection, checkfirst=True)
    payer: str | None = connection.scalar(select(ledger.c.payer).where(ledger.c.request_id == claim.request_id))
    return payer
