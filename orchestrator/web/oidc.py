"""Single sign-on: OpenID Connect's code flow with PKCE. Authlib speaks the protocol and checks the ID token."""

import contextlib
import dataclasses
import hmac
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.errors import NotAllowedError, OrchestratorError
from orchestrator.settings import Settings

logger = logging.getLogger(__name__)


class ProviderError(OrchestratorError):
    """The identity provider is out of reach, or its answer cannot be trusted."""


@dataclasses.dataclass(frozen=True)
class Person:
    name: str
    roles: list[str]


class Provider:
    def __init__(self, settings: Settings) -> None:
        try:
            from authlib.integrations.starlette_client import OAuth
        except ImportError:
            raise OrchestratorError("ORCHESTRATOR_OIDC_ISSUER needs Authlib. Add the extra `sso`.") from None
        assert settings.oidc_issuer and settings.oidc_client_secret
        self._settings = settings
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret.get_secret_value(),
            server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.oidc_scopes, "code_challenge_method": "S256", "timeout": 10},
        )

    async def begin(self, callback: str) -> tuple[str, dict[str, str]]:
        """Where to send the browser, and what it must hold when it comes back."""
        with _talking():
            attempt = await self._client.create_authorization_url(callback)
        return attempt["url"], {name: attempt[name] for name in ("state", "nonce", "code_verifier")}

    async def finish(self, callback: str, attempt: Mapping[str, str], reply: Mapping[str, str]) -> Person:
        if "error" in reply:
            raise NotAllowedError("The identity provider did not sign you in. Try again, or ask its administrator.")
        held = all(attempt.get(name) for name in ("state", "nonce", "code_verifier"))
        if not (held and hmac.compare_digest(attempt["state"].encode(), reply.get("state", "").encode())):
            raise NotAllowedError("This sign-in was not begun in this browser, or took too long. Try again.")
        settings = self._settings
        issuer = (settings.oidc_issuer or "").rstrip("/")
        expected = {
            "iss": {"essential": True, "values": [issuer, f"{issuer}/"]},
            "aud": {"essential": True, "value": settings.oidc_client_id},
        }
        with _talking():
            token = await self._client.fetch_access_token(
                callback, code=reply.get("code", ""), code_verifier=attempt["code_verifier"]
            )
            token["userinfo"] = claims = await self._client.parse_id_token(token, attempt["nonce"], expected)
            lacking = any(
                _claim(claims, name) is None for name in (settings.oidc_name_claim, settings.oidc_roles_claim)
            )
            if lacking and "userinfo_endpoint" in self._client.server_metadata:
                claims = {**await self._client.userinfo(token=token), **claims}
        return self._person(claims)

    def _person(self, claims: Mapping[str, Any]) -> Person:
        name_claim, roles_claim = self._settings.oidc_name_claim, self._settings.oidc_roles_claim
        name, roles = _claim(claims, name_claim), _claim(claims, roles_claim)
        if not (isinstance(name, str) and name.strip()):
            raise NotAllowedError(
                f"The identity provider gave no {name_claim} for you. An operator can name another claim in "
                "ORCHESTRATOR_OIDC_NAME_CLAIM."
            )
        # Whoever could choose an address could be two people.
        if name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise NotAllowedError(f"The identity provider has not verified {name}. Verify it there, and try again.")
        roles = [role for role in (roles if isinstance(roles, list) else [roles]) if isinstance(role, str) and role]
        if not roles:
            raise NotAllowedError(f"{name} has no role in the claim {roles_claim}. Ask your administrator for one.")
        return Person(name.strip(), roles)


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A name may hold dots, as a URL does, or else be a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    outer, _, inner = name.partition(".")
    return _claim(claims[outer], inner) if isinstance(claims.get(outer), dict) else None


@contextlib.contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Authlib's own, its HTTP client's, and whatever a malformed reply causes.
        logger.warning("Single sign-on failed: %r", error)
        raise ProviderError(
            "The identity provider is out of reach, or its answer was not valid. Try again, or use a token. "
            "The service's log has the cause."
        ) from None
