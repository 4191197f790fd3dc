"""What a URL may say, and what is said about a wrong one."""

import random
import traceback

import pytest
import redis

from flows.refunds import database
from orchestrator import Client, OrchestratorError, Settings
from orchestrator.archive.database import Archive
from orchestrator.settings import load_settings
from orchestrator.store.address import parse
from orchestrator.store.connection import Store
from orchestrator.worker.celery.app import create_app
from orchestrator.worker.celery.broker import Broker
from orchestrator.worker.shared import Shared
from tests.servers.rig import approve_one, hosting
from tests.support.cluster import KEYS, until
from tests.support.servers import Server, use


@pytest.mark.parametrize(
    ("url", "hosts", "name", "options"),
    [
        ("redis://h", [("h", 6379)], "", {"db": 0}),
        ("redis://ana:p%2F%40@h:1/3?socket_timeout=5", [("h", 1)], "", {"db": 3, "password": "p/@", "username": "ana"}),
        ("redis://:a,b@c@h?db=4&password=x@y", [("h", 6379)], "", {"db": 4, "password": "a,b@c"}),
        ("redis+sentinel://:p@a:1,b/main", [("a", 1), ("b", 26379)], "main", {"db": 0, "password": "p"}),
        ("rediss+sentinel://a/main/2?ssl_cert_reqs=CERT_NONE", [("a", 26379)], "main", {"ssl_cert_reqs": "none"}),
        ("redis+cluster://a:1,[::1]:2,[::2]", [("a", 1), ("::1", 2), ("::2", 6379)], "", {"db": 0}),
        ("unix://:p@/home/ana@corp/redis.sock?db=2", None, "", {"db": 2, "path": "/home/ana@corp/redis.sock"}),
    ],
)
def test_what_a_url_says(url, hosts, name, options):
    address = parse(url)
    assert hosts in (None, list(address.hosts))
    assert (address.name, {key: address.options[key] for key in options}) == (name, options)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("sentinel://h", "redis+sentinel://"),
        ("h:6379", "must begin with"),
        ("redis://a,b", "several hosts"),
        ("redis://h/main", "database is not a number"),
        ("redis://h?timeout_seconds=3", "socket_timeout"),
        ("redis://h?ssl_ca_certs=ca.pem", "with rediss://"),
        ("redis://h?socket_timeout=soon", "cannot be read"),
        ("redis://h?socket_timeout=0", "more than 0"),
        ("redis+sentinel://h", "lacks the name"),
        ("redis+cluster://h/1", "only database 0"),
        ("redis+cluster://h", "ORCHESTRATOR_NAMESPACE"),
    ],
)
def test_a_wrong_url_is_refused_before_any_connection(url, words):
    with pytest.raises(OrchestratorError) as refusal:
        Store(url)
    assert words in str(refusal.value)


def shown_of(url):
    """All that could be printed of a URL, as the store's and as the broker's. Nothing is connected."""

    def as_broker():
        broker = Broker(Shared(Settings(broker_url=url, namespace="shop")))
        return broker.connection(broker.celery_url).as_uri()

    for show in (lambda: Store(url, "shop").address.shown, as_broker):
        try:
            yield show()
        except OrchestratorError as error:
            yield "".join(traceback.format_exception(error))


@pytest.mark.parametrize("scheme", ["redis", "rediss", "redis+sentinel", "redis+cluster", "amqp", "unix", "rdis"])
def test_no_part_of_an_unescaped_password_is_ever_shown(scheme):
    chance = random.Random(scheme)
    end = {"redis+sentinel": "h:1/main", "unix": "/redis.sock"}.get(scheme, "h:1/0")
    for _ in range(150):
        pieces = chance.choices(["qzx", "48151"], k=chance.randint(2, 4))
        password = "".join(piece + chance.choice("/?#@:,;[]=&% ℀") for piece in pieces)[: chance.choice([-1, None])]
        url = f"{scheme}://{chance.choice(['', 'ana'])}:{password}@{end}"
        for text in shown_of(url):
            assert "qzx" not in text and "48151" not in text, url


@pytest.mark.parametrize(
    "use_it",
    [
        lambda: load_settings(webhook_url="https://ana:qzx/qzx@127.0.0.1/hook", webhook_secret="secret"),
        lambda: load_settings(artifacts_url="sftp://ana:qzx#qzx@127.0.0.1/files"),
        lambda: Archive("postgresql://ana:qzx@qzx@127.0.0.1/shop", None),
        lambda: Archive("postgresql://ana:qzx@qzx/qzx@127.0.0.1/shop", None),
        lambda: database._engine("postgresql://ana:qzx@qzx@127.0.0.1/shop", 0),
    ],
)
def test_other_urls_keep_their_passwords_too(use_it):
    with pytest.raises(OrchestratorError, match="In a password, write") as refusal:
        use_it()
    assert "qzx" not in "".join(traceback.format_exception(refusal.value, value=refusal.value, tb=None))


@pytest.mark.parametrize("url", ["redis://:pw@{address}/3", "unix://:pw@{folder}/redis.sock?db=3"])
def test_celerys_pooled_connections_have_the_password_and_the_database(url):
    with hosting() as c:
        server = Server(c, f"unixsocket {c.folder}/redis.sock", password="pw")
        with create_app(Shared(Settings(redis_url=url.format(address=server.address, folder=c.folder)))) as app:
            app.send_task("any", queue="somewhere")
        server.redis.select(3)
        assert server.redis.llen("somewhere") == 1


def test_options_reach_the_broker_and_another_apps_variables_do_not():
    with hosting() as c:
        other = Server(c)
        use(c, f"redis://127.0.0.1:{c.port}?db=4&socket_timeout=1.5&client_name=refunds&protocol=3")
        theirs = f"redis://{other.address}/0"
        worker = c.worker(1, CELERY_BROKER_URL=theirs, CELERY_RESULT_BACKEND="django-db")
        approve_one(c)
        with redis.Redis(port=c.port, db=4) as four:
            assert four.hget(KEYS.config, "direct") and not c.redis.dbsize() and not other.redis.dbsize()
        until(lambda: "CELERY_BROKER_URL, which Celery's --broker also sets, is ignored" in c.log(worker))
        assert {one["name"] for one in c.redis.client_list() if one["db"] == "4" and one["cmd"] == "brpop"} == {
            "refunds"
        }
        with pytest.raises(TimeoutError):  # Its long poll is shorter than the socket's timeout.
            c.client.start("approval").result(2)
        for url, words in [
            (f"redis+cluster://{other.address}", "in no Cluster"),
            (f"redis+sentinel://{other.address}/a", "no sentinel"),
        ]:
            with Client(url, namespace="shop") as client, pytest.raises(OrchestratorError, match=words):
                client.workers()
