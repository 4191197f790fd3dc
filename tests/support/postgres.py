"""A private PostgreSQL server on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.cluster import free_port, until


def postgres_programs():
    """The folder of initdb, which Debian leaves off PATH. Skips the test if there is none."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    if shutil.which("pg_config"):
        folder = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        if (folder / "initdb").exists():
            return folder
    pytest.skip("PostgreSQL's initdb is neither on PATH nor where pg_config says")


class Postgres:
    """Use in a `with`."""

    def __init__(self, user="test", password="test", database="test", options="-c fsync=off"):
        self.user, self.password, self.database, self._options = user, password, database, options
        self.port, self._programs = free_port(), postgres_programs()
        self._owner = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        self._env["PGPASSWORD"] = password
        self._server = None

    def url(self, database=None):
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database or self.database}"

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pg-"))
        try:
            (self.folder / "password").write_text(self.password)
            for path in (self.folder, self.folder / "password") if self._owner else ():
                shutil.chown(path, self._owner)
            how = ["--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"]
            self._run("initdb", "-D", "data", "-U", self.user, *how)
            self.start()
            self.create(self.database)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._server:
            self._server.send_signal(signal.SIGQUIT)
            self._server.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _spawn(self, program, *arguments, **options):
        command = [self._programs / program, *arguments]
        return subprocess.Popen(command, user=self._owner, cwd=self.folder, env=self._env, **options)

    def _run(self, program, *arguments):
        assert self._spawn(program, *arguments, stdout=subprocess.DEVNULL).wait() == 0, f"{program} failed"

    def create(self, database):
        """Gives its URL."""
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", self.user, database)
        return self.url(database)

    def start(self):
        place = ["-h", "127.0.0.1", "-p", str(self.port)]
        with open(self.folder / "log", "ab") as log:
            options = ["-D", "data", *place, "-k", self.folder, *self._options.split()]
            self._server = self._spawn("postgres", *options, stdout=log, stderr=log, start_new_session=True)

        def ready():
            assert self._server.poll() is None, (self.folder / "log").read_text()[-2000:]
            return self._spawn("pg_isready", "-q", *place, "-U", self.user).wait() == 0

        until(ready, 120, "PostgreSQL")

    def kill(self):
        """SIGKILL to the server and to each process that it has started."""
        server, self._server = self._server, None
        server.send_signal(signal.SIGSTOP)
        children = psutil.Process(server.pid).children()
        for process in (*children, server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()

        def lives(process):
            with suppress(psutil.NoSuchProcess):
                return process.status() != psutil.STATUS_ZOMBIE

        until(lambda: not any(map(lives, children)), 60, "the end of PostgreSQL")


@contextmanager
def postgres_server(user, password, database, fsync=False):
    """Gives the port."""
    with Postgres(user, password, database, f"-c fsync={'on' if fsync else 'off'}") as server:
        yield server.port
