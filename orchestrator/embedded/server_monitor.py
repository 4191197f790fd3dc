"""The process that keeps the embedded server up while anyone uses it, and no longer.

Who is alive is told by file locks, which the kernel drops however a process dies:

    users.lock   shared by every attached process
    keeper.lock  held by the monitor
    server.lock  held by the server, and holds its process id
    gate.lock    held while looking at the other three or acting on them

The server stops behind the gate, so a newcomer either counts as a user or finds the server gone.

This file runs as a script and imports only the standard library, because every short command waits for it.
"""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LOCK = "keeper"  # Releases that share a data folder must agree on this name.
POLL_SECONDS = 0.04
STOP_SECONDS = 30


def open_lock(folder: str, name: str) -> int:
    return os.open(os.path.join(folder, f"{name}.lock"), os.O_RDWR | os.O_CREAT, 0o600)


def take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Locks:
    """A view of the folder's locks. The files stay open, so it still works if the folder is deleted."""

    def __init__(self, folder: str) -> None:
        self._files = {name: open_lock(folder, name) for name in ("gate", "users", LOCK, "server")}

    @contextmanager
    def gate(self) -> Iterator[None]:
        fcntl.flock(self._files["gate"], fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._files["gate"], fcntl.LOCK_UN)

    def held(self, name: str) -> bool:
        """Only behind the gate: looking takes the lock for an instant."""
        if not take(self._files[name]):
            return True
        fcntl.flock(self._files[name], fcntl.LOCK_UN)
        return False

    def stop_server(self) -> None:
        """Works on any server of this folder, also one whose own monitor was killed."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            if not self.held("server"):
                return
            with suppress(ProcessLookupError, ValueError):
                os.kill(int(os.pread(self._files["server"], 32, 0)), number)
            deadline = time.monotonic() + STOP_SECONDS
            while self.held("server") and time.monotonic() < deadline:
                time.sleep(0.005)

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])


def _start_server(folder: str, command: list[str]) -> "subprocess.Popen[bytes]":
    lock = open_lock(folder, "server")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.ftruncate(lock, 0)
        server = subprocess.Popen(command, cwd=folder, pass_fds=[lock])
        os.write(lock, str(server.pid).encode())
        return server
    finally:
        os.close(lock)


def _keep(folder: str, own_lock: int, command: list[str]) -> None:
    locks = Locks(folder)
    server = None
    while True:
        with locks.gate():
            code = server.poll() if server else None
            # A server that was killed is started again. One that gave up by itself would only give up again.
            if not locks.held("users") or (code is not None and code > 0):
                locks.stop_server()
                if server:
                    server.wait()
                os.close(own_lock)
                return
            if code is not None or server is None:
                server = None if locks.held("server") else _start_server(folder, command)
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    # Forking leaves the monitor nobody's child: the command that started it may end first, or never reap it.
    if os.fork() == 0:
        _keep(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
    os._exit(0)
