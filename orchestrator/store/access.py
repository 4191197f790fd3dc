"""Tokens and browsers' sign-ins. Only digests are stored; the secrets are random, so a fast hash is enough."""

import dataclasses
import datetime as dt
import hashlib
import json
import secrets
import unicodedata
from collections.abc import Iterable

from orchestrator.errors import NotFoundError, OrchestratorError, WorkflowDataError
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands

SIGN_IN_SECONDS = 12 * 3600
MOST_REFUSALS = 20
_REFUSAL_WINDOW_SECONDS = 60
_LONGEST_NAME = 200
_ID_LENGTH = 12


class UnknownTokenError(OrchestratorError):
    def __init__(self) -> None:
        super().__init__(
            "That token is not valid, or was revoked. An operator makes one with `orchestrator token create`."
        )


class TooManyAttemptsError(OrchestratorError):
    def __init__(self, seconds: int) -> None:
        super().__init__(f"Too many wrong tokens came from this address. Try again in {seconds} seconds.")
        self.seconds = seconds


@dataclasses.dataclass(frozen=True)
class Token:
    """`name` is the person or service, who may hold several tokens. `id` tells those apart and is no secret."""

    id: str
    name: str
    roles: list[str]
    created_at: str
    delegate: bool = False
    """It may start and answer for a person."""


def person(name: str | None) -> str | None:
    """The form in which two names are compared."""
    return name and " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode("utf-8", "replace")).hexdigest()


def _now() -> str:
    return f"{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%SZ}"


def token_id(secret: str) -> str:
    return _digest(secret)[:_ID_LENGTH]


def _token(digest: str, stored: str) -> Token:
    record = json.loads(stored)
    return Token(
        digest[:_ID_LENGTH], record["name"], record["roles"], record["created_at"], record.get("delegate", False)
    )


def create_token(store: Store, name: str, roles: Iterable[str], delegate: bool = False) -> str:
    """Gives the secret, which cannot be had again."""
    roles = sorted(set(roles))
    for what, text in (("name", name), *(("role", role) for role in roles)):
        if not (0 < len(text) <= _LONGEST_NAME and text.isprintable() and text == text.strip()):
            raise WorkflowDataError(
                f"A token's {what} must be 1 to {_LONGEST_NAME} printable characters with no space at either end, "
                f"not {text!r:.60}."
            )
    if not roles:
        raise WorkflowDataError("A token needs a role: submit, review, audit, operate, or one that a request names.")
    secret = f"orc_{secrets.token_urlsafe(32)}"
    record = {"name": name, "roles": roles, "created_at": _now(), "delegate": delegate}
    with store.changing() as redis:
        redis.hset(store.keys.tokens, _digest(secret), json.dumps(record))
    return secret


def _all_tokens(store: Store) -> dict[str, Token]:
    with store.guard() as redis:
        return {digest: _token(digest, stored) for digest, stored in redis.hgetall(store.keys.tokens).items()}


def tokens(store: Store) -> list[Token]:
    return sorted(_all_tokens(store).values(), key=lambda token: (token.name, token.created_at))


def revoke(store: Store, name_or_id: str) -> list[Token]:
    """Ends the token with that id, or all with that name, with their sign-ins and that name's single sign-ons."""
    ended = _end_single_sign_ons(store, name_or_id)
    found = {digest: token for digest, token in _all_tokens(store).items() if name_or_id in (token.name, token.id)}
    if not found and ended:
        return ended
    if not found:
        raise NotFoundError(f"No token has the name or id {name_or_id!r}. `orchestrator token list` shows them.")
    with store.changing() as redis:
        redis.hdel(store.keys.tokens, *found)
    return [*found.values(), *ended]


def _end_single_sign_ons(store: Store, name: str) -> list[Token]:
    listed = _sign_ins_of(store, name)
    with store.changing() as redis:
        stored = [(key, redis.getdel(key)) for key in redis.smembers(listed)]
    return [_token(key.removeprefix(store.keys.sign_ins), text) for key, text in stored if text]


def _sign_ins_of(store: Store, name: str) -> str:
    return store.keys.sign_ins_of + _digest(person(name) or "")


def _by_digest(store: Store, digest: str | None) -> Token | None:
    with store.guard() as redis:
        stored = digest and redis.hget(store.keys.tokens, digest)
    return _token(digest, stored) if digest and stored else None


def by_secret(store: Store, secret: str, address: str) -> Token:
    """A right token always passes: one misconfigured script must not shut out all that share its address."""
    if token := _by_digest(store, _digest(secret)):
        return token
    _check_token(store, secret, f"api:{address}")
    raise UnknownTokenError


def sign_in(store: Store, secret: str, address: str) -> str:
    """Gives the value of a new cookie."""
    cookie = secrets.token_urlsafe(32)
    _check_token(store, secret, f"page:{address}", store.keys.sign_ins + _digest(cookie))
    return cookie


def sign_in_as(store: Store, name: str, roles: Iterable[str]) -> str:
    """For a person whom the identity provider has vouched for. Gives the value of a new cookie."""
    cookie, record = secrets.token_urlsafe(32), {"name": name, "roles": sorted(set(roles)), "created_at": _now()}
    store.call(commands.SignIn(
        sign_in=store.keys.sign_ins + _digest(cookie), sign_ins=_sign_ins_of(store, name), person=json.dumps(record),
        seconds=SIGN_IN_SECONDS,
    ))  # fmt: skip
    return cookie


def _check_token(store: Store, secret: str, origin: str, sign_in: str | None = None) -> None:
    reply = store.call(commands.CheckToken(
        token=_digest(secret), refusals=store.keys.refusals + origin, most=MOST_REFUSALS,
        window_seconds=_REFUSAL_WINDOW_SECONDS, sign_in=sign_in, seconds=SIGN_IN_SECONDS,
    ))[0]  # fmt: skip
    match reply.get("refused"):
        case "limit":
            raise TooManyAttemptsError(max(reply["detail"], 1))
        case "unknown":
            raise UnknownTokenError


def by_cookie(store: Store, cookie: str) -> Token | None:
    with store.guard() as redis:
        stored = redis.get(store.keys.sign_ins + _digest(cookie))
    return _token(_digest(cookie), stored) if stored and stored.startswith("{") else _by_digest(store, stored)


def sign_out(store: Store, cookie: str) -> None:
    with store.changing() as redis:
        redis.delete(store.keys.sign_ins + _digest(cookie))
