"""What a Redis URL says. No error quotes the URL: in a mistyped one, any part may be the password."""

import dataclasses
import urllib.parse
from typing import Any, Literal

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from orchestrator.errors import OrchestratorError

Host = tuple[str, int]
Kind = Literal["server", "unix", "sentinel", "cluster"]

SCHEMES: dict[str, Kind] = {
    "redis": "server", "rediss": "server", "unix": "unix",
    "redis+sentinel": "sentinel", "rediss+sentinel": "sentinel",
    "redis+cluster": "cluster", "rediss+cluster": "cluster",
}  # fmt: skip
_FORMS = {
    "server": "redis://:PASSWORD@HOST:6379/0",
    "unix": "unix:///PATH?db=0",
    "sentinel": "redis+sentinel://:PASSWORD@HOST:26379,HOST:26379/NAME",
    "cluster": "redis+cluster://:PASSWORD@HOST:6379,HOST:6379",
}
REPLY_SECONDS = 10
_DEFAULTS = {"db": 0, "socket_connect_timeout": 3, "encoding_errors": "replace"}
_ESCAPE = "In a password, write / ? # @ [ ] as %2F %3F %23 %40 %5B %5D"


class _MistakeError(Exception):
    """Its text is ours, and so safe to show."""


@dataclasses.dataclass(frozen=True)
class Address:
    kind: Kind
    tls: bool
    hosts: tuple[Host, ...]
    """The server, the sentinels, or some nodes of the Cluster."""
    name: str
    """What the sentinels call the primary."""
    shown: str
    """The URL without its credentials and options."""
    options: dict[str, Any] = dataclasses.field(repr=False)
    """The arguments of `connection_class`, but for the host and the port."""
    sentinel_credentials: dict[str, str | None] = dataclasses.field(repr=False)
    max_connections: int

    @property
    def connection_class(self) -> Any:
        if self.kind == "unix":
            return redis.UnixDomainSocketConnection
        return redis.SSLConnection if self.tls else redis.Connection


def parse(url: str, setting: str = "ORCHESTRATOR_REDIS_URL") -> Address:
    scheme = url.strip().partition("://")[0].lower()
    try:
        if scheme not in SCHEMES:
            raise _MistakeError(f"it must begin with one of {', '.join(f'{name}://' for name in SCHEMES)}")
        return _parse(urllib.parse.urlsplit(url.strip()))
    except _MistakeError as mistake:
        cause = str(mistake)
    except ValueError:
        cause = f"a host or a port cannot be read. {_ESCAPE}"
    form = _FORMS[SCHEMES.get(scheme, "server")]
    raise OrchestratorError(f"The Redis URL is not valid: {cause}. Set {setting} like {form}.")


def _parse(parts: urllib.parse.SplitResult) -> Address:
    kind, tls = SCHEMES[parts.scheme], parts.scheme.startswith("rediss")
    credentials, _, listed = parts.netloc.rpartition("@")
    names = [option.partition("=")[0] for option in parts.query.split("&")]
    if "@" in "".join([parts.fragment, *names, listed and parts.path if kind == "unix" else parts.path]):
        raise _MistakeError(f"it has an @ after the host. {_ESCAPE}")
    hosts = tuple(_host(text, 26379 if kind == "sentinel" else 6379) for text in listed.split(","))
    if len(hosts) > 1 and kind not in ("sentinel", "cluster"):
        raise _MistakeError("only redis+sentinel:// and redis+cluster:// take several hosts")
    name, path = "", parts.path
    if kind == "sentinel":
        name, _, path = path.removeprefix("/").partition("/")
        if not name:
            raise _MistakeError("it lacks the name under which the sentinels monitor the primary")
    if kind != "unix" and (path := path.strip("/")) and not path.isdecimal():
        raise _MistakeError("its database is not a number")

    single = f"unix://{credentials}@{path}" if kind == "unix" else f"redis{'s' * tls}://{credentials}@/{path}"
    try:
        given = redis.connection.parse_url(f"{single}?{parts.query}")  # type: ignore[no-untyped-call]
    except ValueError:
        raise _MistakeError("the value of an option after the ? cannot be read") from None
    options = _DEFAULTS | {"socket_timeout": REPLY_SECONDS} | given
    if kind == "cluster" and options["db"]:
        raise _MistakeError("a Cluster has only database 0. ORCHESTRATOR_NAMESPACE keeps deployments apart")
    if min(options["socket_timeout"], options["socket_connect_timeout"]) <= 0:
        raise _MistakeError("a timeout must be more than 0")
    for own in ("connection_class", "decode_responses", "legacy_responses"):
        options.pop(own, None)
    if "ssl_cert_reqs" in options:  # Celery's documentation spells it CERT_REQUIRED.
        options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
    # What is sent again is the caller's decision, and replies are read in the older protocol's shapes.
    options |= {"retry": Retry(NoBackoff(), 0), "protocol": 2}
    sentinel = {field: options.pop(f"sentinel_{field}", None) for field in ("username", "password")}
    address = Address(
        kind, tls, hosts, urllib.parse.unquote(name), f"{parts.scheme}://{listed}{parts.path}", options,
        sentinel if sentinel["password"] else {field: options.get(field) for field in sentinel},
        options.pop("max_connections", 10_000),
    )  # fmt: skip
    try:
        address.connection_class(**options)
    except (TypeError, ValueError, redis.RedisError):
        raise _MistakeError(
            "an option after the ? is not known, or has a wrong value. The usual ones are db, socket_timeout, "
            "socket_connect_timeout and client_name, and with rediss:// ssl_ca_certs, ssl_certfile and ssl_keyfile"
        ) from None
    return address


def _host(text: str, default_port: int) -> Host:
    parts = urllib.parse.urlsplit(f"//{text.strip()}")
    return urllib.parse.unquote(parts.hostname or "localhost"), default_port if parts.port is None else parts.port
