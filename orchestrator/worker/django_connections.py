"""Close Django's database connections in the threads that Celery's own Django support does not reach.

The queries of all `async` nodes of a process go through one thread of asgiref's, which no request's end ever tidies.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


class SharedThread:
    """Make one for each pool process. The thread works in order, so nothing waits for it here."""

    def __init__(self) -> None:
        self._turns = 0

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self._tidy()
        self._turns += 1
        try:
            yield
        finally:
            self._turns -= 1
            self._tidy()

    def _tidy(self) -> None:
        if "django.db" in sys.modules:
            sys.modules["asgiref.sync"].SyncToAsync.single_thread_executor.submit(_close, in_use=self._turns > 0)


def closing_afterwards(body: Callable[[], T]) -> T:
    """For a threaded leaf."""
    try:
        return body()
    finally:
        if "django.db" in sys.modules:
            with contextlib.suppress(Exception):  # The leaf's result stands.
                sys.modules["django.db"].connections.close_all()


def _close(in_use: bool) -> None:
    """Another leaf may be reading from a cursor, so a connection that is in use is closed only if it is broken."""
    connections: Any = sys.modules["django.db"].connections
    for connection in connections.all(initialized_only=True):
        if not in_use or (connection.errors_occurred and connection.connection and not connection.is_usable()):
            connection.close_if_unusable_or_obsolete()
