"""What a worker's main process and its pool tell each other through shared memory."""

import mmap
import os

_PAGE = mmap.ALLOCATIONGRANULARITY


class Memory:
    """Forked processes inherit it. Spawned ones get it by way of a file."""

    size = _PAGE

    def __init__(self) -> None:
        self._bytes = mmap.mmap(-1, self.size)

    def move_to(self, file: int, offset: int) -> None:
        """It then holds what the file holds."""
        if os.fstat(file).st_size < offset + self.size:
            os.ftruncate(file, offset + self.size)
        self._bytes = mmap.mmap(file, self.size, offset=offset)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


class Flag(Memory):
    def set(self, value: bool) -> None:
        self._bytes[0] = bool(value)

    def __bool__(self) -> bool:
        return bool(self._bytes[0])


class BusyThreads(Memory):
    """A byte for each thread id that Linux can give. Only the pages that are touched take memory."""

    size = 2**22

    def mark(self, thread: int, busy: bool) -> None:
        self._bytes[thread % self.size] = busy

    def __contains__(self, thread: int) -> bool:
        return bool(self._bytes[thread % self.size])
