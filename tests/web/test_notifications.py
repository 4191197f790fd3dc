"""Notifications, through Apprise to a real mail server."""

import email
import email.policy
import json

import pytest
from aiosmtpd.controller import Controller

from orchestrator.settings import load_settings
from orchestrator.worker.duties.notifications import notify
from tests.support.cluster import KEYS, Cluster, free_port, until
from tests.web.rig import FLOWS

SITE = "https://approvals.example"


class Mailbox:
    def __init__(self):
        self.port, self.mails, self.reply = free_port(), [], "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        if self.reply == "250 OK":
            self.mails.append((envelope.rcpt_tos[0].partition("@")[0], mail["subject"], mail.get_body().get_content()))
        return self.reply

    def url(self, name):
        return f"mailto://127.0.0.1:{self.port}?from=runs@example.com&to={name}@example.com&format=text"

    def take(self):
        taken, self.mails = sorted(self.mails), []
        return taken


@pytest.fixture
def mailbox():
    mailbox = Mailbox()
    controller = Controller(mailbox, hostname="127.0.0.1", port=mailbox.port, ready_timeout=60, server_hostname="test")
    controller.start()
    yield mailbox
    controller.stop()


def pass_time(site, seconds):
    site.store.redis.hincrby(KEYS.config, "skew", seconds * 1000)


def test_workers_send_one_digest_for_a_batch(mailbox):
    settings = {"notify": json.dumps({"*": mailbox.url("all")}), "public_url": SITE + "/"}
    with Cluster([FLOWS], fsync="no", **settings) as cluster:
        cluster.worker(slots=1)
        cluster.client.start("ask", [{"payload": "private"}] * 40, run_id="may & june")
        ((_, subject, text),) = until(lambda: mailbox.mails)
    assert subject == "40 requests wait for a decision in ask"
    assert "And 30 more." in text and f"{SITE}/inbox?run_id=may+%26+june" in text and "private" not in text


def test_each_address_hears_once_of_the_requests_for_its_roles(site, mailbox):
    both = mailbox.url("both")
    roles = {"finance": [mailbox.url("finance"), both], "review": both, "legal": mailbox.url("legal")}
    settings = load_settings(notify=roles, public_url=SITE)
    _, (first, _, settled) = site.ask({"roles": "finance", "message": "Pay\r\nBcc: x@example.com"}, {}, {})
    site.harness.answer(settled, {"approve": True})
    site.harness.skip()
    notify(site.store, settings)
    (_, subject, _), (to, _, text) = mailbox.take()
    assert (subject, to) == ("2 requests wait for a decision in ask", "finance")
    assert text.splitlines() == ["Pay Bcc: x@example.com", f"{SITE}/requests/{first.id}"]
    notify(site.store, settings)
    assert mailbox.take() == []


def test_a_run_that_is_still_asking_is_held_and_holds_up_no_other(site, mailbox):
    settings = load_settings(notify={"*": mailbox.url("all")})
    site.harness.start("bills", [{"number": "A", "total_cents": 1}, {"number": "B", "total_cents": 1, "way": "silent"}])
    site.harness.skip()
    site.ask()
    for seconds, told in ((0, ["Go on?"]), (0, []), (31, ["Pay bill A?"]), (31, [])):
        pass_time(site, seconds)
        notify(site.store, settings)
        assert [text.splitlines()[0] for _, _, text in mailbox.take()] == told


def test_a_message_that_is_refused_is_sent_later_and_no_address_is_logged(site, mailbox, caplog):
    settings = load_settings(notify={"*": [mailbox.url("all"), "nonsense://hunter2"]})
    site.ask()
    mailbox.reply = "451 Try later"
    notify(site.store, settings)
    assert "did not take the message" in caplog.text and "cannot read the address" in caplog.text
    mailbox.reply = "250 OK"
    pass_time(site, 6)
    notify(site.store, settings)
    assert len(mailbox.take()) == 1 and "hunter2" not in caplog.text
