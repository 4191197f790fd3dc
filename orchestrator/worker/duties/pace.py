"""How often a worker asks Redis for what any worker may take."""

_FEW_WORKERS = 25
_SLOWEST = 16  # The longest wait on a connection is then 8 s, under its timeout.


class Pace:
    """The more workers there are, the less often each has to ask for one of them to notice in time."""

    def __init__(self) -> None:
        self.workers = 1

    def __call__(self, seconds: float) -> float:
        """The pause, given that for a few workers."""
        return seconds * min(max(self.workers / _FEW_WORKERS, 1), _SLOWEST)
