import asyncio
import datetime as dt
import json
import re
import shutil
import signal
import subprocess
from decimal import Decimal

import pytest

from orchestrator import AsyncClient, NodeError, NotFoundError
from orchestrator.store import parked
from orchestrator.store.protocol import keys
from tests.integration.sending import FLOWS, INBOUND, envelope, parked_entries, result, sender, started
from tests.support.cluster import KEYS, ROOT, Cluster, until


@pytest.fixture(scope="module")
def shared():
    with Cluster([FLOWS], fsync="no", lease_seconds=2) as cluster:
        cluster.worker()
        yield cluster


@pytest.fixture
def c(shared):
    yield shared
    shared.redis.delete(KEYS.parked, KEYS.parked_messages)
    assert shared.workers[0].poll() is None


def drained(c):
    with c.redis.pipeline() as pipe:
        return pipe.llen(INBOUND).llen(keys.INBOUND_TAKEN).execute() == [0, 0]


def test_a_plain_app_starts_a_run_whose_id_is_the_tasks(c):
    with sender(c.url) as send:
        result(c, send("single", [Decimal("1.10"), dt.date(2026, 1, 2)]))
    assert c.hits(FLOWS)["note [Decimal('1.10'), datetime.date(2026, 1, 2)]"] == 1


@pytest.mark.parametrize(
    "configuration",
    [{"task_protocol": 1}, {"task_compression": "gzip"}, {"task_default_priority": 5}, {"task_acks_late": True}],
    ids=str,
)
def test_the_senders_own_configuration_does_no_harm(c, configuration):
    options = {"priority": 5} if "task_default_priority" in configuration else {}
    with sender(c.url, **configuration) as send:
        assert result(c, send("single", "naïve 💶", expires=600, **options)) == "naïve 💶"


def test_positional_arguments_and_the_starter(c):
    with sender(c.url) as send:
        send.app.send_task("orchestrator.start", ["single", 3, "positional"], {"by": "ana"}, queue=INBOUND)
    assert result(c, "positional") == 3
    assert c.client.run("positional").info().started_by == "ana"


def test_a_repeat_starts_nothing_and_other_input_is_parked(c):
    with sender(c.url) as send:
        for input in ("once", "once", "once", "other"):
            send("single", input, "repeated")
    assert result(c, "repeated") == "once"
    (entry,) = until(lambda: parked_entries(c))
    assert (entry.run_id, "in use with another input" in entry.reason) == ("repeated", True)
    assert c.hits(FLOWS)["note 'once'"] == 1


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_documented_script_and_message(c, tmp_path):
    page = (ROOT / "docs/integrating.md").read_text()
    script = tmp_path / "start.mjs"
    script.write_text(re.search(r"```js\n(.*?)```", page, re.DOTALL)[1])
    c.redis.acl_setuser("web", enabled=True, passwords=["+p@ss"], keys=[INBOUND], commands=["+lpush", "+select"])
    url = c.url.replace("//", "//web:p%40ss@")
    subprocess.run(["node", script, url, "single", '{"name": "Zoë"}', "from-node"], check=True, timeout=60)
    assert result(c, "from-node") == {"name": "Zoë"}
    refused = subprocess.run(["node", script, url.replace("p%40", "x"), "single", "1", "no"], capture_output=True)
    assert refused.returncode and b"WRONGPASS" in refused.stderr
    c.redis.lpush(INBOUND, re.search(r"```json\n(.*?)```", page, re.DOTALL)[1].replace("refund", "single"))
    assert result(c, "return-1") == "ORD-00001"


def start(**arguments):
    return [[], {"flow": "single", "input": "card-4111"} | arguments, {}]


RUBBISH = [
    (b"", "not JSON"),
    (b"not json", "not JSON"),
    (b"\xff\x00\x80 binary", "not JSON"),
    (b"[" * 100_000, "could not be read"),
    ("[]", "must be an object"),
    ("{}", "must be an object"),
    ('{"body": "[]", "headers": 3}', "must be objects"),
    ('{"body": "card-4111"}', "body is not JSON"),
    ('{"body": "x", "properties": {"body_encoding": "base64"}}', "could not be decoded"),
    ('{"body": "gASVAA==", "content-type": "application/x-python-serialize"}', "only JSON is read"),
    (envelope(None), "body must be"),
    (envelope({}), "body must be"),
    (envelope([[], {}]), "body must be"),
    (envelope([[], {}, {}]), "names no flow"),
    (envelope(start(), task="os.system"), "takes only orchestrator.start"),
    (envelope(start(flow="singel"), timelimit=3), "Did you mean single"),
    (envelope(start(flow=["single"])), "flow must be printable text"),
    (envelope(start(run_id=7)), "run_id must be printable text"),
    (envelope(start(run_id="\ud800")), "run_id must be printable text"),
    (envelope(start(), id=None), "neither a task id nor `run_id`"),
    (envelope(start(inptu=1)), "'inptu' is unknown"),
    (envelope(start(state=[1])), "state must be a dict"),
    (envelope(start(input={"__type__": "money", "__value__": "card-4111"})), "could not be decoded"),
    (envelope([["single"], {"flow": "single"}, {}]), "by keyword"),
    (envelope([[], {"flow": "single"}, {"callbacks": [{"task": "mail"}]}]), "runs no link"),
    (envelope(start(), eta="2999-01-01T00:00:00"), "between 1970 and 2200"),
    (envelope(start(), eta=5), "ISO 8601"),
    (envelope(start(), expires="2001-01-01T00:00:00+00:00"), "expired"),
    (envelope(start(), compression="nonesuch"), "could not be decoded"),
    (envelope(start(input=[[]] * 750_000)), "more than 750,000 lists and objects"),
    (b"[" + b"[]," * 750_000 + b"[]]", "more than 750,000 lists and objects"),
]


def test_rubbish_is_parked_whole_with_its_reason(c):
    messages = [message if isinstance(message, bytes) else message.encode() for message, _ in RUBBISH]
    c.redis.lpush(INBOUND, *messages, *messages[:3], envelope(start(input=7, run_id="good")))
    assert result(c, "good") == 7
    until(lambda: drained(c))
    reasons = {parked.message(c.client._deployment_.store, entry.id): entry.reason for entry in parked_entries(c)}
    assert len(reasons) == len(parked_entries(c)) == len(RUBBISH)
    for message, (_, expected) in zip(messages, RUBBISH, strict=True):
        assert expected in reasons[message]
    assert "card-4111" not in c.log(c.workers[0]) and not c.hits(FLOWS)["note 'card-4111'"]


def test_starts_wait_while_redis_is_full(c):
    with c.redis.pipeline() as pipe:
        pipe.lpush(INBOUND, *(envelope(start(input=n, run_id=f"full-{n}")) for n in range(3)))
        pipe.lpush(INBOUND, "rubbish").execute_command("CONFIG", "SET", "maxmemory", 1).execute()
    try:
        until(lambda: "Start messages wait" in c.log(c.workers[0]))
        assert c.redis.llen(INBOUND) + c.redis.llen(keys.INBOUND_TAKEN) == 4
    finally:
        c.redis.config_set("maxmemory", 0)
    assert [result(c, f"full-{n}") for n in range(3)] == [0, 1, 2]
    assert len(until(lambda: parked_entries(c))) == 1


def test_async_client(c):
    async def use():
        async with AsyncClient(c.url) as client:
            runs = await asyncio.gather(*(client.start("approval", run_id=f"async-{n}") for n in range(3)))
            assert {info.status for info in await asyncio.gather(*(run.wait(60) for run in runs))} == {"waiting"}
            with pytest.raises(TimeoutError):
                await runs[0].result(0.05)
            (request,) = await client.requests("async-0")
            outcome = asyncio.ensure_future(runs[0].result(60))
            await client.answer(request.id, "yes", by="ana")
            assert await outcome == "yes"
            await runs[1].cancel()
            assert (await client.run("async-1").info()).status == "cancelled"
            with pytest.raises(NodeError, match="no account"):
                await (await client.start("declined", 1)).result(60)
            with pytest.raises(NotFoundError):
                await client.run("nonesuch")
            assert len(await client.workers()) == 1

    asyncio.run(use())


def test_a_parked_start_is_resent_after_its_flow_is_deployed(c):
    with sender(c.url) as send:
        send("newcomer", "early", "early")
        c.redis.lpush(INBOUND, b"\xff rubbish \x1b[2J")
        until(lambda: len(parked_entries(c)) == 2)
        early, rubbish = sorted(json.loads(c.cli("parked", "--json").stdout), key=lambda entry: not entry["flow"])
        assert (early["flow"], early["run_id"]) == ("newcomer", "early")
        assert "No worker has a flow named 'newcomer'" in c.cli("parked").stdout
        assert json.loads(c.cli("parked", "show", early["id"]).stdout)["headers"]["task"] == "orchestrator.start"

        # With the newer worker frozen, the old one takes the starts of a flow that it lacks.
        newer = c.worker(1, NEW_RELEASE="1")
        c.signal(newer, signal.SIGSTOP)
        for n in range(3):
            send("newcomer", n, f"late-{n}")
        started(c, "late-2")
        c.signal(newer, signal.SIGCONT)
    resent = c.cli("parked", "resend", "--all", "--json")
    assert (resent.returncode, json.loads(resent.stdout)["started"]) == (1, [early["id"]])
    assert [result(c, id) for id in ("early", "late-0", "late-1", "late-2")] == ["early", 0, 1, 2]
    assert c.cli("parked", "drop", rubbish["id"], "nonesuch").returncode == 2
    assert len(parked_entries(c)) == 1
    assert c.cli("parked", "drop", rubbish["id"]).returncode == 0
    assert not parked_entries(c) and not c.redis.exists(KEYS.parked_messages)
    c.kill(newer)


def test_what_a_frozen_worker_took_from_another_redis_is_recovered():
    with Cluster([FLOWS], fsync="no", lease_seconds=2) as c, Cluster([], fsync="no") as broker:
        c.env["ORCHESTRATOR_BROKER_URL"] = broker.url
        frozen = c.worker(1)

        def freeze_it_waiting():
            c.signal(frozen, signal.SIGSTOP)
            broker.redis.lpush(INBOUND, envelope(start(input=0, run_id="order-0")))
            if not (took := broker.redis.llen(keys.INBOUND_TAKEN)):
                broker.redis.delete(INBOUND)
                c.signal(frozen, signal.SIGCONT)
            return took

        until(freeze_it_waiting)
        with sender(broker.url) as send:
            for n in [*range(1, 20), *range(15, 20)]:
                send("single", n, f"order-{n}")
        c.worker(1)
        assert [result(c, f"order-{n}") for n in range(20)] == list(range(20))
        c.signal(frozen, signal.SIGCONT)
        until(lambda: len(c.client.workers()) == 2 and drained(broker))
        assert c.hits(FLOWS) == {f"note {n}": 1 for n in range(20)}
        assert not parked_entries(c)
