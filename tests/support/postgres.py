"""A private PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.cluster import free_port


def postgres_programs():
    """The folder of initdb, which Debian leaves off PATH. Skips the test if there is none."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    if shutil.which("pg_config"):
        folder = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        if (folder / "initdb").exists():
            return folder
    pytest.skip("PostgreSQL's initdb is neither on PATH nor where pg_config says")


@contextmanager
def postgres_server(user, password, database, fsync=False):
    """Gives the port."""
    programs, port = postgres_programs(), free_port()
    owner = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    env = {name: value for name, value in os.environ.items() if not name.startswith("PG")} | {"PGPASSWORD": password}
    with tempfile.TemporaryDirectory(prefix="pg-") as folder:
        Path(folder, "password").write_text(password)
        if owner:
            shutil.chown(folder, owner)
            shutil.chown(Path(folder, "password"), owner)

        def run(program, *arguments):
            command = [programs / program, *arguments]
            subprocess.run(command, user=owner, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb", "-D", "data", "-U", user, "--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"
        )
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync={'on' if fsync else 'off'}"
        run("pg_ctl", "start", "-D", "data", "-w", "-l", "log", "-o", options)
        try:
            run("createdb", "-h", "127.0.0.1", "-p", str(port), "-U", user, database)
            yield port
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
