"""Blocking leaves that have proved brief are leased many at a time. They run one after another, and share a commit."""

_BRIEF_SECONDS = 0.002
_TURNS_TO_PROVE = 5
_MOST_CREDIT = 50
_MOST_NODES = 16


class BriefNodes:
    """One slow turn among brief ones is put down to the machine."""

    def __init__(self) -> None:
        self.specs: dict[str, bool] = {}
        self._credit: dict[str, float] = {}

    def note(self, spec: str, seconds: float) -> None:
        credit = min(self._credit.pop(spec, 0) + 1, _MOST_CREDIT) - seconds // _BRIEF_SECONDS * 2
        if credit > 0:
            self._credit[spec] = credit
        if credit < _TURNS_TO_PROVE:
            self.specs.pop(spec, None)
        elif spec not in self.specs:
            self.specs[spec] = True
            if len(self.specs) > _MOST_NODES:
                del self.specs[next(iter(self.specs))]
