"""`orchestrator dev`: a whole deployment on loopback, for as long as the command runs."""

import contextlib
import importlib.util
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator

from orchestrator.cli.code import load_catalog
from orchestrator.cli.connection import Connection, connect
from orchestrator.cli.options import login_name
from orchestrator.cli.terminal import command, remark, say
from orchestrator.cli.watching import SourceWatch
from orchestrator.embedded import Child, Children
from orchestrator.errors import OrchestratorError, UnavailableError
from orchestrator.settings import local_in_flight
from orchestrator.store import access
from orchestrator.web.app import create_app, listen, server

_HOST = "127.0.0.1"
_GRACE_SECONDS = 10


def develop(port: int | None, concurrency: int) -> None:
    with connect() as connection, contextlib.ExitStack() as stack:
        for warning in load_catalog(connection.settings).warnings:  # A mistake is told here, and not in a log.
            remark(warning)
        source = SourceWatch(connection.settings)
        listener = stack.enter_context(_listen_near(8000) if port is None else listen(_HOST, port))
        name, code = login_name() or "dev", secrets.token_urlsafe(24)
        token = access.create_token(connection.store, name, ["operate"])
        stack.callback(_revoke, connection, token)
        processes = _Processes(connection, stack.enter_context(Children(_GRACE_SECONDS)))
        worker = processes.start_worker(concurrency)
        flower = processes.start_flower() if importlib.util.find_spec("flower") else None
        stack.enter_context(_pages(connection, listener, {code: token}))
        try:
            processes.wait(lambda: processes.is_up(worker))
            processes.wait(lambda: flower is None or _accepts(flower[0]))
            say(f"Pages   http://{_HOST}:{listener.getsockname()[1]}/sign-in?code={code}", "bold")
            say(f"        The link signs you in as {name}, with every role.")
            say(f"Flower  {f'http://dev:{flower[1]}@{_HOST}:{flower[0]}' if flower else 'needs the extra `flower`'}")
            say(f"API     Authorization: Bearer {token}")
            say(f"Logs    {processes.logs}")
            say(f"\nFor a second approver: {command('token', 'create', 'maria', '--role', 'manager')}")
            say("Saving a flow reloads it. Ctrl-C stops everything. Runs are kept.")
            while True:
                processes.wait(lambda: bool(source.changed()))
                worker = processes.replace(worker, concurrency)
        finally:
            # The stop takes a bounded time, and a second signal would cut it short.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            remark("Stopping.")


def _revoke(connection: Connection, token: str) -> None:
    with contextlib.suppress(OrchestratorError):  # It may have been revoked by hand.
        access.revoke(connection.store, access.token_id(token))


def _listen_near(port: int) -> socket.socket:
    try:
        return listen(_HOST, port)
    except OrchestratorError:
        return listen(_HOST, 0)


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


@contextlib.contextmanager
def _pages(connection: Connection, listener: socket.socket, links: dict[str, str]) -> Iterator[None]:
    pages = server(create_app(connection.store, connection.settings, links))
    thread = threading.Thread(target=pages.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        pages.should_exit = True
        thread.join()


class _Processes:
    def __init__(self, connection: Connection, children: Children) -> None:
        self._children, self._in_flight = children, local_in_flight(connection.settings)
        self._connection = connection
        self._workers: dict[str, Child] = {}
        self.logs = connection.settings.data_dir.expanduser() / "logs"
        self.logs.mkdir(mode=0o700, parents=True, exist_ok=True)

    def start_worker(self, concurrency: int) -> str:
        """Gives its name."""
        name = f"dev-{secrets.token_hex(4)}"
        arguments = ["orchestrator", "worker", "--name", name, "--concurrency", str(concurrency)]
        arguments += ["--in-flight", self._in_flight]
        self._workers[name] = self._start("worker", arguments, ORCHESTRATOR_TASK_EVENTS="true")
        return name

    def is_up(self, worker: str) -> bool:
        return any(other.name.startswith(worker) for other in self._connection.views.workers())

    def replace(self, old: str, concurrency: int) -> str:
        """Gives the worker that serves afterwards. The old one goes on if the new code does not load."""
        new = self.start_worker(concurrency)
        while self._workers[new].exit_code is None and not self.is_up(new):
            time.sleep(0.1)
        if self._workers[new].exit_code is not None:
            self._children.stop(failed := self._workers.pop(new))
            remark(f"Not reloaded, so the code from before goes on.\n{failed.last_words(4)}")
            return old
        self._children.stop(self._workers.pop(old))
        self.wait(lambda: not self.is_up(old))
        remark("Reloaded.")
        return new

    def start_flower(self) -> tuple[int, str]:
        """Gives its port and password."""
        with _listen_near(5555) as placeholder:
            port = placeholder.getsockname()[1]
        password = secrets.token_hex(12)
        options = [f"--address={_HOST}", f"--port={port}", "--read-only", "--max-tasks=20000"]
        options.append("--tasks-columns=name,args,state,received,runtime,worker,uuid")  # args is the run's id
        # In the environment, since any user of the machine can read a command line.
        arguments = ["celery", "-A", "orchestrator.celery", "flower", *options]
        self._start("flower", arguments, FLOWER_BASIC_AUTH=f"dev:{password}")
        return port, password

    def _start(self, name: str, arguments: list[str], **env: str) -> Child:
        log = self.logs / f"dev-{name}.log"
        if name != "worker" or not self._workers:
            log.unlink(missing_ok=True)
        # -P keeps a user's file such as celery.py from standing in for a library.
        return self._children.start(name, [sys.executable, "-P", "-m", *arguments], env=env, log=log)

    def wait(self, done: Callable[[], bool]) -> None:
        while not done():
            for child in self._children.ended():
                raise UnavailableError(f"The {child.name} stopped. Its log, {child.log}, ends:\n{child.last_words()}")
            time.sleep(0.2)
