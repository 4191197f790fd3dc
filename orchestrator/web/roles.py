"""What each role may do."""

import dataclasses

from orchestrator.client.models import Request
from orchestrator.errors import NotAllowedError


@dataclasses.dataclass(frozen=True)
class Caller:
    name: str
    roles: frozenset[str]
    csrf: str | None = None
    """What this caller's forms must carry. None for a bearer token, which no browser sends by itself."""

    def has(self, *roles: str) -> bool:
        return not self.roles.isdisjoint({"operate", *roles})

    def require(self, *roles: str) -> None:
        if not self.has(*roles):
            raise self._refusal(" or ".join(roles))

    @property
    def reads_runs(self) -> bool:
        return self.has("submit", "review", "audit")

    @property
    def has_inbox(self) -> bool:
        """Any role that is not one of ours may be named by a request."""
        return bool(self.roles - {"submit", "audit"})

    def require_inbox(self) -> None:
        if not self.has_inbox:
            raise self._refusal("review, or one that a request names")

    def may_answer(self, request: Request) -> bool:
        return self.has(*request.roles or ["review"])

    def may_read(self, request: Request) -> bool:
        return self.reads_runs or self.may_answer(request)

    def _refusal(self, wanted: str) -> NotAllowedError:
        return NotAllowedError(
            f"This needs the role {wanted}, and {self.name} has {', '.join(sorted(self.roles))}. "
            "Ask an operator for a token with that role."
        )
