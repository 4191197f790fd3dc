"""Joining and leaving the embedded server. `server_monitor` explains the locks."""

import atexit
import fcntl
import hashlib
import os
import re
import socket
import stat
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from orchestrator.embedded import server_monitor
from orchestrator.embedded.binary import server_binary
from orchestrator.errors import UnavailableError

_SILENCE_SECONDS = 60
# A socket's path holds about 104 bytes, and this one must also pass unquoted through URLs.
_PLAIN_PATH = re.compile(r"[\w./-]{1,100}", re.ASCII)
_OPTIONS = {
    "port": "0",
    "unixsocketperm": "600",
    "dir": ".",
    "appendonly": "yes",
    "appendfsync": "always",
    # Redis and Valkey cannot read each other's snapshots, and the one on PATH may change. Both read plain commands.
    "aof-use-rdb-preamble": "no",
    "save": "",
    "maxmemory-policy": "noeviction",
    # The server stops at a tick of its clock, and a short command waits for that.
    "hz": "50",
}


class Attachment:
    """One use of the server, at `url`. A forked child shares it, and keeps the server up until it closes or ends."""

    def __init__(self, folder: Path, socket_path: Path, lock: int) -> None:
        self.url = f"unix://{socket_path}"
        self._folder = folder
        self._locks = [lock]
        self._pid = os.getpid()
        atexit.register(self.close)

    def close(self) -> None:
        """Let go. The last user returns once the server has stopped."""
        try:
            lock = self._locks.pop()
        except IndexError:
            return
        atexit.unregister(self.close)
        # Closed and never unlocked: unlocking would also let go on behalf of the other side of a fork.
        os.close(lock)
        if os.getpid() == self._pid:
            with suppress(FileNotFoundError):
                _stop_if_unused(self._folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def attach(data_dir: Path) -> Attachment:
    """Use the private server on `data_dir`, and start it if nobody else has."""
    folder = data_dir.expanduser().resolve() / "redis"
    try:
        _make_private(folder)
        socket_path = _socket_path(folder)
        locks = server_monitor.Locks(str(folder))
    except OSError as error:
        raise UnavailableError(
            f"Cannot keep data in {data_dir}: {error}. Set ORCHESTRATOR_DATA_DIR to a folder of your own."
        ) from None
    with closing(locks):
        with locks.gate():
            lock = server_monitor.open_lock(str(folder), "users")
            fcntl.flock(lock, fcntl.LOCK_SH)
            kept = locks.held(server_monitor.LOCK)
        attachment = Attachment(folder, socket_path, lock)
        try:
            if not kept:
                _start_monitor(folder, socket_path, locks)
            _wait_until_ready(folder, socket_path, locks)
        except BaseException:
            attachment.close()
            raise
    return attachment


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(f"{folder} is a link or belongs to another user")
    folder.chmod(0o700)


def _socket_path(folder: Path) -> Path:
    path = folder / "redis.sock"
    if _PLAIN_PATH.fullmatch(str(path)):
        return path
    # Not TMPDIR: every command must arrive at the same path, whatever its environment.
    short = Path(f"/tmp/orchestrator-{os.getuid()}")
    _make_private(short)
    return short / f"{hashlib.sha256(bytes(folder)).hexdigest()[:24]}.sock"


def _start_monitor(folder: Path, socket_path: Path, locks: server_monitor.Locks) -> None:
    command = [server_binary(), "--unixsocket", str(socket_path)]
    for name, value in _OPTIONS.items():
        command += [f"--{name}", value]
    lock = server_monitor.open_lock(str(folder), server_monitor.LOCK)
    try:
        with locks.gate():
            if not server_monitor.take(lock):
                return
        with (folder / "server.log").open("wb") as log:
            # Its own session keeps one command's Ctrl-C from a server that others use.
            subprocess.run(
                [sys.executable, "-I", "-S", server_monitor.__file__, str(folder), str(lock), *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=folder,
                pass_fds=[lock],
                start_new_session=True,
                umask=0o077,
                check=False,
            )
    finally:
        os.close(lock)


def _ping(socket_path: Path) -> bytes:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(str(socket_path))
        connection.sendall(b"PING\r\n")
        return connection.recv(256)
    return b""


def _wait_until_ready(folder: Path, socket_path: Path, locks: server_monitor.Locks) -> None:
    deadline = time.monotonic() + _SILENCE_SECONDS
    while not (reply := _ping(socket_path)).startswith(b"+PONG"):
        if reply.startswith(b"-LOADING"):
            deadline = time.monotonic() + _SILENCE_SECONDS
        with locks.gate():
            kept = locks.held(server_monitor.LOCK)
        if not kept or time.monotonic() > deadline:
            log = folder / "server.log"
            ending = "\n".join(log.read_text(errors="replace").splitlines()[-3:])
            raise UnavailableError(
                f"The embedded Redis did not start. Its log, {log}, ends:\n{ending}\n"
                "Mend that, or set ORCHESTRATOR_REDIS_URL to another server."
            )
        time.sleep(0.005)


def _stop_if_unused(folder: Path) -> None:
    with closing(server_monitor.Locks(str(folder))) as locks:
        deadline = time.monotonic() + server_monitor.STOP_SECONDS
        while time.monotonic() < deadline:
            with locks.gate():
                if locks.held("users"):
                    return
                locks.stop_server()
                if not locks.held(server_monitor.LOCK):
                    return
            time.sleep(0.005)
