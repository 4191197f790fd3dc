"""A child's error keeps what people branch on, and never a request's credentials.

The clients call a real server on loopback. Every credential begins with "hush".
"""

import asyncio
import errno
import http.server
import json
import sqlite3
import subprocess
import sys
import threading
import urllib.error
import urllib.request

import aiohttp
import anthropic
import botocore.config
import botocore.exceptions
import botocore.session
import httpx
import openai
import psycopg
import pydantic
import pytest
import redis
import requests
import sqlalchemy
import stripe

from orchestrator import NodeError
from orchestrator.testing import Harness
from orchestrator.values.failures import Failure, capture, restore
from orchestrator.values.sensitive import MASK, Secrets
from tests.support.cluster import free_port
from tests.support.postgres import postgres_server
from tests.values.samples import Receipt, having

KEY, PASSWORD, QUERY, COOKIE, BODY = (f"hush{name}" for name in ("key1", "password", "query", "cookie", "body"))
HEADERS = {"X-Api-Key": KEY, "Cookie": f"session={COOKIE}"}
REPLY = {
    "__type": "ResourceNotFoundException",
    "error": {"type": "card_error", "code": "card_declined", "decline_code": "lost_card", "message": "Declined"},
}


class Refusing(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps(REPLY).encode()
        self.send_response(402)
        headers = {"Retry-After": 7, "Set-Cookie": COOKIE, "Request-Id": "req_1", "Content-Type": "application/json"}
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def base():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def with_credentials(base):
    return f"{base.replace('://', f'://ana:{PASSWORD}@')}/pay?order=7&q={QUERY}"


def passed_on(error):
    """As a grandparent gets it."""
    for _ in range(2):
        text = capture(error, "node", Secrets()).dump()
        assert "hush" not in text
        error = restore(Failure.load(text))
        assert "hush" not in repr([error, error.args, vars(error)])
    return error


def arrived(call, *arguments, **options):
    with pytest.raises(Exception) as caught:
        call(*arguments, **options)
    error = passed_on(caught.value)
    assert isinstance(error, caught.type | NodeError)
    return error


@pytest.mark.parametrize("library", [httpx, requests])
def test_an_http_status(base, library):
    error = arrived(library.post(with_credentials(base), headers=HEADERS, json={"card": BODY}).raise_for_status)
    response = error.response
    assert type(error).__name__ in ("HTTPStatusError", "HTTPError")
    assert (response.status_code, response.json(), response.headers["retry-after"]) == (402, REPLY, "7")
    assert (response.text, bool(response)) == (json.dumps(REPLY), library is httpx)
    assert (error.request.method, str(error.request.url).endswith(f"/pay?{MASK}")) == ("POST", True)
    with pytest.raises(AttributeError, match="stayed behind"):
        _ = error.request.headers


@pytest.mark.parametrize(("library", "kind"), [(httpx, httpx.ConnectError), (requests, requests.ConnectionError)])
def test_a_refused_connection(library, kind):
    error = arrived(
        library.post, with_credentials(f"http://127.0.0.1:{free_port()}"), headers=HEADERS, data={"a": BODY}
    )
    assert (isinstance(error, kind), error.request.method) == (True, "POST")


def test_a_header_that_the_client_quotes(base):
    error = arrived(httpx.post, base, headers={"Authorization": f"Bearer {KEY}\n"})
    assert isinstance(error, httpx.LocalProtocolError)


def test_an_error_raised_because_of_a_clients(base):
    def call():
        try:
            httpx.post(with_credentials(base)).raise_for_status()
        except httpx.HTTPError as error:
            raise having(RuntimeError(f"It failed: {error}"), original=error) from error

    assert arrived(call).original.response.status_code == 402


def test_aiohttp(base):
    async def call(url):
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.post(url, headers=HEADERS, data=BODY)

    error = arrived(asyncio.run, call(with_credentials(base)))
    assert (error.status, error.headers["retry-after"], error.request_info.url.path) == (402, "7", "/pay")
    error = arrived(asyncio.run, call(with_credentials(f"http://127.0.0.1:{(port := free_port())}")))
    assert (error.errno, error.os_error.errno, error.port) == (errno.ECONNREFUSED, errno.ECONNREFUSED, port)


def test_urllib(base):
    error = arrived(urllib.request.urlopen, urllib.request.Request(f"{base}/pay?q={QUERY}", BODY.encode(), HEADERS))
    assert (error.code, error.status, error.reason) == (402, 402, "Payment Required")
    assert (error.headers["Retry-After"], json.load(error)) == ("7", REPLY)
    error = arrived(urllib.request.urlopen, f"http://127.0.0.1:{free_port()}")
    assert isinstance(error.reason, ConnectionRefusedError)


def test_stripe(base):
    client = stripe.StripeClient(KEY, base_addresses={"api": base}, max_network_retries=0)
    error = arrived(client.v1.refunds.create, {"charge": BODY})
    assert (type(error), error.code, error.http_status) == (stripe.CardError, "card_declined", 402)
    assert (error.error.decline_code, error.user_message, error.request_id) == ("lost_card", "Declined", "req_1")
    assert (error.json_body, error.headers["retry-after"]) == (REPLY, "7")


@pytest.mark.parametrize("kind", [openai.OpenAI, anthropic.Anthropic])
def test_a_model_provider(base, kind):
    client = kind(api_key=KEY, base_url=base, max_retries=0)
    create = client.chat.completions.create if kind is openai.OpenAI else client.messages.create
    error = arrived(create, model="m", max_tokens=1, messages=[{"role": "user", "content": BODY}])
    assert (error.status_code, error.response.headers["retry-after"], error.response.json()) == (402, "7", REPLY)
    assert error.body in (REPLY, REPLY["error"])


def test_botocore_whose_classes_are_made_as_it_runs(base):
    client = botocore.session.Session().create_client(
        "dynamodb", "eu-west-1", endpoint_url=base, aws_access_key_id=KEY, aws_secret_access_key=PASSWORD,
        config=botocore.config.Config(retries={"total_max_attempts": 1}, defaults_mode="standard"),
    )  # fmt: skip
    error = arrived(client.describe_table, TableName=BODY)
    assert isinstance(error, botocore.exceptions.ClientError)
    assert (error.response["Error"]["Code"], error.operation_name) == ("ResourceNotFoundException", "DescribeTable")


def test_sqlalchemy_and_sqlite():
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        connection.execute(sqlalchemy.text("create table t (id primary key, card)"))
        rows = [{"id": 1, "card": BODY}] * 2
        error = arrived(connection.execute, sqlalchemy.text("insert into t values (:id, :card)"), rows)
    assert isinstance(error, sqlalchemy.exc.IntegrityError)
    assert (type(error.orig), error.orig.sqlite_errorname) == (sqlite3.IntegrityError, "SQLITE_CONSTRAINT_PRIMARYKEY")
    assert (error.statement, error.connection_invalidated) == ("insert into t values (?, ?)", False)


def test_psycopg():
    with postgres_server("ana", PASSWORD, "shop") as port:
        url = f"postgresql://ana:{PASSWORD}@127.0.0.1:{port}/shop"
        with psycopg.connect(url) as connection:
            connection.execute("create table t (id int constraint once primary key, card text)")
            error = arrived(connection.execute, "insert into t values (1, %s), (1, %s)", [BODY, BODY])
        refused = arrived(psycopg.connect, url.replace(PASSWORD, KEY))
    assert isinstance(error, psycopg.errors.UniqueViolation)
    assert (error.sqlstate, error.diag.constraint_name, error.diag.table_name) == ("23505", "once", "t")
    assert "authentication failed" in str(refused)


def test_redis():
    with Harness() as h, redis.Redis.from_url(h.redis_url) as client:
        client.set("text", "a")
        error = arrived(client.lpush, "text", BODY)
    assert (type(error), str(error)[:9]) == (redis.ResponseError, "WRONGTYPE")


def test_a_process():
    command = [
        sys.executable,
        "-Sc",
        "exit = __import__('sys').exit; exit('bad')",
        with_credentials("http://a.invalid"),
    ]
    error = arrived(subprocess.run, command, check=True, capture_output=True)
    assert (type(error), error.returncode, error.stderr) == (subprocess.CalledProcessError, 1, b"bad\n")


def test_errors_of_python_itself(tmp_path):
    error = arrived(open, tmp_path / "none")
    assert (type(error), error.errno, error.filename) == (FileNotFoundError, errno.ENOENT, str(tmp_path / "none"))
    error = arrived(b"a\xff".decode)
    assert (type(error), error.start, error.reason) == (UnicodeDecodeError, 1, "invalid start byte")
    error = arrived(json.loads, "[1,")
    assert (type(error), error.pos) == (json.JSONDecodeError, 3)


def test_a_validation_error():
    (problem,) = arrived(pydantic.TypeAdapter(list[pydantic.constr(max_length=2)]).validate_python, [BODY]).errors()
    assert (problem["type"], problem["loc"], problem["ctx"]) == ("string_too_long", (0,), {"max_length": 2})


class Several(ExceptionGroup):
    pass


def test_a_group(base):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        httpx.post(with_credentials(base)).raise_for_status()
    error = passed_on(having(Several("both", [ExceptionGroup("one", [caught.value]), KeyError(1)]), batch=7))
    assert (type(error), error.batch, error.exceptions[1].args) == (Several, 7, (1,))
    assert error.exceptions[0].exceptions[0].response.status_code == 402


class NeedsAction(Exception):
    __slots__ = ("receipt",)


def test_what_the_flow_put_into_its_own_error_arrives_as_it_is():
    link = "https://pay.invalid/confirm?session=7"
    error = having(NeedsAction(link, threading.Lock()), url=link, token="t", receipt=Receipt("A"), params={"a": 1})
    error.itself = error
    error.add_note("noted")
    error = passed_on(error)
    assert (error.args, error.url, error.token, error.params) == ((link, None), link, "t", {"a": 1})
    assert (type(error.receipt), error.__notes__) == (Receipt, ["noted"])
