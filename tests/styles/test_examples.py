"""The two example flows, with a crash at every commit."""

import pytest

from flows.even_number import EvenNumber
from flows.refunds.database import writing
from flows.refunds.settings import settings
from flows.reimbursement import Reimbursement, ledger
from orchestrator import InvalidAnswerError
from orchestrator.testing import Harness
from tests.support.payments import DROP, PaymentServer


@pytest.fixture
def h():
    with Harness("flows.even_number", "flows.reimbursement") as harness:
        yield harness


@pytest.fixture
def payments(monkeypatch, tmp_path):
    with PaymentServer() as server:
        monkeypatch.setattr(settings, "shop_database_url", f"sqlite:///{tmp_path}/shop.db")
        monkeypatch.setattr(settings, "payments_url", server.url)
        yield server


def booked():
    with writing(ledger.name) as connection:
        return [(row.request_id, row.amount_cents) for row in connection.execute(ledger.select())]


@pytest.mark.parametrize(
    ("given", "found", "number", "rounds"),
    [(4, True, 4, 1), (15, True, 80, 5), (31, False, 161, 5), (-1, False, -1, 5)],
)
def test_even_number(h, given, found, number, rounds):
    assert h.start(EvenNumber, {"input_number": given}).result() == {"found": found, "number": number, "rounds": rounds}


@pytest.mark.parametrize(("given", "found"), [(3, True), (31, False)])
def test_even_number_survives_a_crash_at_every_commit(h, given, found):
    report = h.crash_test(EvenNumber, {"input_number": given})
    assert report.baseline.output["found"] is found
    assert report.trials
    assert not report.changes, report


def test_a_claim_is_paid_only_on_yes_within_the_limit_and_once(h, payments):
    assert h.start(Reimbursement, 4).result()["outcome"] == "failed_audit"
    assert "There is no claim 9" in h.start(Reimbursement, 9).wait().error
    declined, first, second = (h.start(Reimbursement, given) for given in (3, "3", {"request_id": 3}))
    with pytest.raises(InvalidAnswerError):
        h.answer(declined.wait().requests[0].id, "maybe")
    h.answer(declined.wait().requests[0].id, "no")
    assert declined.result()["outcome"] == "declined"
    assert not payments.calls
    payments.script["claim 3"] = [503, DROP]
    for run, outcome in ((first, "paid"), (second, "already_paid")):
        h.answer(run.wait().requests[0].id, "yes")
        assert run.result() == {"request_id": 3, "outcome": outcome, "amount_usd": "2500.00"}
    assert h.start(Reimbursement, 3).result()["outcome"] == "already_paid"
    assert list(payments.paid["claim 3"].values()) == [250000]
    assert booked() == [(3, 250000)]


def test_without_a_payment_service_a_claim_is_only_booked(h, payments, monkeypatch):
    monkeypatch.setattr(settings, "payments_url", None)
    h.will_answer("yes")
    assert h.start(Reimbursement, 1).result()["outcome"] == "paid"
    assert (booked(), dict(payments.calls)) == ([(1, 18450)], {})


def test_no_input_skips_the_audit_or_the_administrator(h, payments):
    forged = {"claim": {"request_id": 4, "purpose": "", "amount_usd": 1}, "outcome": "paid"}
    assert h.start(Reimbursement, {"request_id": 4} | forged).result()["outcome"] == "failed_audit"


@pytest.mark.parametrize(("answer", "outcome", "cents"), [("yes", "paid", [102400]), ("no", "declined", [])])
def test_reimbursement_survives_a_crash_at_every_commit(h, payments, answer, outcome, cents):
    def reset():
        payments.paid.clear()
        with writing(ledger.name) as connection:
            ledger.drop(connection, checkfirst=True)

    def observe():
        assert list(payments.paid["claim 2"].values()) == cents
        return booked()

    h.will_answer(answer, times=None)
    report = h.crash_test(Reimbursement, 2, reset=reset, observe=observe)
    assert report.baseline.output["outcome"] == outcome
    assert ("pay" in report.ran_again) == (answer == "yes")
    assert not report.changes, report
