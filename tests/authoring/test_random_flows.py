"""Random nested flows, finished in random order, end alike with and without a replay from the top at every step."""

import collections
import json
import os
import random

import pytest

from orchestrator.store import queries
from orchestrator.testing import Harness
from tests.authoring import random_flows as flows
from tests.support.cluster import KEYS

SEEDS = range(int(os.environ.get("RANDOM_FLOWS", "40")))
RETRIES = 3


@pytest.fixture(scope="module")
def harnesses():
    with Harness(flows) as warm, Harness(flows, replay_cache=0) as cold:
        yield warm, cold


def moves(harness, run, key):
    """All that could happen next, in an order that is the same for both runs."""
    wait = harness._simulation_().worker.sweep()
    records = {name[1:]: json.loads(text) for name, text in harness._store.redis.hscan_iter(KEYS.run + key, "x*")}
    queued = sorted(("run", record["path"], id) for id, record in records.items() if record["status"] == "queued")
    asked = sorted(("answer", request.message, request.id) for request in harness.requests(run.id))
    return queued + asked + ([("wait", "", wait)] if wait else [])


def play(harness, seed):
    for book in (flows.paid, flows.tried, flows.mixed_up):
        book.clear()
    rng, worker = random.Random(seed), harness._simulation_().worker
    run = harness.start("random_flow", flows.grow(rng, 4))
    key, history, granted, retries = queries.run_key(run.id), [], set(), 0
    while True:
        while possible := moves(harness, run, key):
            kind, label, subject = rng.choice(possible)
            history.append((kind, label))
            if kind == "run":
                worker.handle(json.dumps({"body": json.dumps([[key, subject, 0]])}))
            elif kind == "wait":
                worker.move_clock(subject)
            else:
                harness.answer(subject, answer := rng.random() < 0.7)
                granted |= {label} if answer else set()
        info = run.info()
        if info.status != "failed" or retries == RETRIES:
            break
        retries += 1
        run.retry()

    assert info.status in ("completed", "failed"), info.error
    assert info.status == "completed" or "DeclinedError" in info.error or "RuntimeError: own" in info.error
    assert not flows.mixed_up
    assert {payment for payment in flows.paid if payment.startswith("approved")} <= granted
    payments = collections.Counter(payment.partition(":")[0] for payment in flows.paid)
    answers = collections.Counter(label for kind, label in history if kind == "answer")
    counts = {key: count for key, count in info.state.items() if key.startswith("count")}
    for once_each in (payments, answers, counts, collections.Counter(info.messages)):
        assert not [name for name, count in once_each.items() if count > 1], flows.paid
    return history, info.status, info.output, info.error, info.state, info.messages, list(flows.paid)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_replay_at_every_step_changes_nothing(harnesses, seed):
    warm, cold = (play(harness, seed) for harness in harnesses)
    assert warm == cold
