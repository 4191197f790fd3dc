"""What a worker's main process and its pool tell each other through shared memory. Make these before the pool forks."""

import mmap


class Flag:
    def __init__(self) -> None:
        self._byte = mmap.mmap(-1, 1)

    def set(self, value: bool) -> None:
        self._byte[0] = bool(value)

    def __bool__(self) -> bool:
        return bool(self._byte[0])


class BusyThreads:
    """A byte for each thread id that Linux can give. Only the pages that are touched take memory."""

    def __init__(self) -> None:
        self._bytes = mmap.mmap(-1, 2**22)

    def mark(self, thread: int, busy: bool) -> None:
        self._bytes[thread % len(self._bytes)] = busy

    def __contains__(self, thread: int) -> bool:
        return bool(self._bytes[thread % len(self._bytes)])
