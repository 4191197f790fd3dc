"""The services of docker-compose.yml as plain processes: its commands and settings, with only addresses changed."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from orchestrator import Client
from tests.support.cluster import ROOT, free_port, until
from tests.support.postgres import postgres_programs, postgres_server

COMPOSE_FILE = ROOT / "docker-compose.yml"


def services(variables=None):
    """As written, or with `${NAME:-default}` and `${NAME:?message}` filled in from `variables`."""

    def fill(match):
        name, operator, default = match.groups()
        return variables[name] if operator == "?" else variables.get(name, default)

    def filled(value):
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [filled(item) for item in value]
        return re.sub(r"\$\{(\w+):([-?])([^}]*)}", fill, value) if isinstance(value, str) else value

    written = yaml.safe_load(COMPOSE_FILE.read_text())["services"]
    return written if variables is None else filled(written)


class Stack:
    def __init__(self, folder, variables, cleanup):
        self.services = services(variables)
        self._folder, self._variables, self._cleanup = folder, variables, cleanup
        database = self.services["postgres"]["environment"]
        server = postgres_server(*(database[f"POSTGRES_{part}"] for part in ("USER", "PASSWORD", "DB")))
        self.ports = {"5432": cleanup.enter_context(server)} | {port: free_port() for port in ("6379", "8000", "5555")}

    def environment(self, name):
        service = self.services[name]
        settings = (self._variables if "env_file" in service else {}) | {
            key: self._local(value) for key, value in service["environment"].items()
        }
        path = [Path(sys.executable).parent, postgres_programs(), os.environ["PATH"]]
        return settings | {
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONPATH": str(ROOT),
            "TMPDIR": str(self._folder),
        }

    def start(self, name):
        command = [self._local(word) for word in self.services[name]["command"]]
        if name == "redis":
            command += ["--bind", "127.0.0.1", "--port", str(self.ports["6379"])]
        with open(self._folder / f"{name}.log", "ab") as log:
            process = subprocess.Popen(
                command, env=self.environment(name), cwd=self._folder, stdout=log, stderr=log, start_new_session=True
            )
        self._cleanup.callback(_kill, process)
        return process

    def run(self, name, *command):
        """As `docker compose exec` does."""
        return subprocess.run(command, env=self.environment(name), cwd=self._folder, capture_output=True, text=True)

    def healthy(self, name):
        form, *command = map(self._local, self.services[name]["healthcheck"]["test"])
        return self.run(name, *(["sh", "-c"] if form == "CMD-SHELL" else []), *command).returncode == 0

    def await_healthy(self, name, process=None):
        def passes():
            assert not process or process.poll() is None, (self._folder / f"{name}.log").read_text()[-2000:]
            return self.healthy(name) or time.sleep(0.5)  # a check starts a process, which slows the service's start

        until(passes, 120, f"the health check of {name}")

    def stop(self, name, process):
        """As `docker compose stop` does, but for the SIGKILL. Gives the exit code."""
        process.terminate()
        return process.wait(int(self.services[name]["stop_grace_period"].removesuffix("s")))

    def client(self):
        return self._cleanup.enter_context(Client(self.environment("worker")["ORCHESTRATOR_REDIS_URL"]))

    def _local(self, text):
        if text == "/data":
            return str(self._folder / "data")
        text = re.sub(r"(?<=@)(redis|postgres)(?=:)|0\.0\.0\.0", "127.0.0.1", text)
        return re.sub(rf"\b({'|'.join(self.ports)})\b", lambda match: str(self.ports[match[0]]), text)


@contextmanager
def stack(folder, **variables):
    """PostgreSQL is running, as its image would have it. `variables` stand for the lines of .env."""
    with ExitStack() as cleanup:
        yield Stack(folder, variables, cleanup)


def _kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
