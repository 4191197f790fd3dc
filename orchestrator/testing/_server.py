"""One throwaway Redis for the test process. Each user of it borrows an empty database."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import redis

from orchestrator.embedded import Children, server_binary
from orchestrator.errors import OrchestratorError, UnavailableError

_DATABASES = 64
_START_SECONDS = 60


class _Server:
    def __init__(self) -> None:
        # Not TMPDIR, which may be too long for a socket's path.
        self._folder = Path(tempfile.mkdtemp(prefix="orchestrator-test-", dir="/tmp"))
        self._children, self._owner = Children(grace_seconds=5), os.getpid()
        atexit.register(self._stop)
        self.free = list(reversed(range(_DATABASES)))
        self.url = f"unix://{self._folder}/redis.sock"
        options = {
            "port": 0, "unixsocket": self._folder / "redis.sock", "dir": self._folder, "databases": _DATABASES,
            "save": "",
        }  # fmt: skip
        command = [server_binary(), *(word for name, value in options.items() for word in (f"--{name}", str(value)))]
        child = self._children.start("redis", command, log=self._folder / "log")
        deadline = time.monotonic() + _START_SECONDS
        while not (self._folder / "redis.sock").exists() or not self._answers():
            if child.exit_code is not None or time.monotonic() > deadline:
                raise UnavailableError(f"The Redis for tests did not start. Its log ends:\n{child.last_words(3)}")
            time.sleep(0.005)

    def _answers(self) -> bool:
        with contextlib.suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return bool(client.ping())
        return False

    def _stop(self) -> None:
        if os.getpid() == self._owner:
            self._children.close()
            shutil.rmtree(self._folder, ignore_errors=True)


@functools.cache
def _server(process: int) -> _Server:
    return _Server()


@contextlib.contextmanager
def empty_database() -> Iterator[str]:
    """Gives its URL."""
    server = _server(os.getpid())
    if not server.free:
        raise OrchestratorError(f"{_DATABASES} harnesses are open at once. Close each one, or use it in a `with`.")
    number = server.free.pop()
    url = f"{server.url}?db={number}"
    try:
        with redis.Redis.from_url(url) as client:
            client.flushdb()
        yield url
    finally:
        server.free.append(number)
