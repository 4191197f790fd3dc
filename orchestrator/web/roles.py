"""What each role may do."""

import dataclasses

from orchestrator.client.models import Request
from orchestrator.errors import InvalidAnswerError, NotAllowedError
from orchestrator.store.access import person
from orchestrator.values.names import check_name


@dataclasses.dataclass(frozen=True)
class Caller:
    name: str
    roles: frozenset[str]
    csrf: str | None = None
    """What this caller's forms must carry. None for a bearer token, which no browser sends by itself."""
    delegate: bool = False
    via: str | None = None
    """The service that acts for this person."""

    def acting_for(self, by: str | None, roles: list[str] | None) -> "Caller":
        """The person whom a delegate names. With no `roles`, they have its `submit` and `review`."""
        if by is None and roles is None:
            return self
        if not self.delegate:
            raise InvalidAnswerError(
                f"The token of {self.name} cannot act for a person. Leave out `by` and `roles`, or ask an operator "
                "for a token made with --delegate.",
                {"by": "needs a delegate token"},
            )
        if by is None:
            raise InvalidAnswerError("`roles` are those of a person. Name them with `by`.", {"by": "is required"})
        check_name(by, "by")
        if lacking := [role for role in roles or () if not self.has(role)]:
            raise NotAllowedError(
                f"{self.name} cannot claim the role {lacking[0]:.200} for anybody, since it lacks it."
            )
        held = filter(self.has, ("submit", "review")) if roles is None else roles
        return Caller(by, frozenset(held), via=self.name)

    def is_named(self, name: str | None) -> bool:
        return person(name) == person(self.name)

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
            f"This needs the role {wanted}, and {self.name} has {', '.join(sorted(self.roles)) or 'none'}. "
            "Ask an operator for a token with that role."
        )
