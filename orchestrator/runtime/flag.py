"""A yes or no that the main process sets and its pool processes read."""

import mmap


class Flag:
    """Make it before the pool forks."""

    def __init__(self) -> None:
        self._byte = mmap.mmap(-1, 1)

    def set(self, value: bool) -> None:
        self._byte[0] = bool(value)

    def __bool__(self) -> bool:
        return bool(self._byte[0])
