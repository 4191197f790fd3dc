"""A private Redis and real workers."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import redis

from orchestrator import Client
from orchestrator.embedded import server_binary
from orchestrator.store.protocol import keys
from tests.support import probe

ROOT = Path(__file__).resolve().parents[2]
KEYS = keys.Keys()
COMMAND = str(Path(sys.executable).with_name("orchestrator"))


def free_port():
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        return sock.getsockname()[1]


def until(condition, seconds=60, what="the condition"):
    """Gives the first truthy value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"after {seconds} s, still waiting for {what}"
        time.sleep(0.05)
    return found


class Cluster:
    """Use in a `with`. Keywords are ORCHESTRATOR_* settings. KEEP=1 keeps the logs."""

    def __init__(self, flows, path=None, fsync="always", **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="cluster-"))
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.workers = []
        self._fsync = fsync
        self._processes = []
        self.env = {key: value for key, value in os.environ.items() if not key.startswith("ORCHESTRATOR_")}
        self.env |= {
            "PYTHONPATH": os.pathsep.join(map(str, filter(None, [path, ROOT]))),
            "PROBE_DIR": str(self.folder),
            "TMPDIR": str(self.folder),  # Killed workers leave temporary folders behind.
            "C_FORCE_ROOT": "1",
        }
        settings = {"redis_url": self.url, "flows": ",".join(flows), "data_dir": self.folder / "data"} | settings
        self.env |= {f"ORCHESTRATOR_{key.upper()}": str(value) for key, value in settings.items()}

    def __enter__(self):
        self.redis = redis.Redis.from_url(self.url)
        self.client = Client(self.url)
        try:
            self.start_redis()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            self.kill(process)
        self.client.close()
        self.redis.close()
        if os.environ.get("KEEP"):
            print("logs in", self.folder)
        else:
            shutil.rmtree(self.folder, ignore_errors=True)

    def spawn(self, name, command, **env):
        """A process that ends with the cluster."""
        with open(self.folder / f"{name}.log", "ab") as log:
            process = subprocess.Popen(
                command,
                env=self.env | env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        process.name, process.killed = name, False
        self._processes.append(process)
        return process

    def log(self, process):
        return (self.folder / f"{process.name}.log").read_text(errors="replace")

    def start_redis(self):
        options = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync {self._fsync}"
        self.server = self.spawn("redis", [str(server_binary()), *options.split(), "--save", ""])

        def answers():
            with contextlib.suppress(redis.RedisError):
                return self.redis.ping()

        until(answers, 30, "Redis")

    def worker(self, slots=2, ready=True, queues=None, **env):
        name = f"w{len(self.workers):03}"
        options = ["--name", name, "--concurrency", str(slots), *(["--queues", queues] if queues else [])]
        worker = self.spawn(name, [COMMAND, "worker", *options], **env)
        self.workers.append(worker)
        if ready:
            self.await_ready(worker)
        return worker

    def await_ready(self, worker):
        def announced():
            assert worker.poll() is None, "the worker exited: " + self.log(worker)[-2000:]
            return any(worker.name in other.name for other in self.client.workers())

        until(announced, 120, "the worker")

    def cli(self, *arguments, input=None, **env):
        return subprocess.run(
            [COMMAND, *map(str, arguments)],
            env=self.env | env,
            cwd=self.folder,
            input=input or "",
            capture_output=True,
            text=True,
            timeout=200,
        )

    def signal(self, process, number):
        """Signal a process that this cluster started, and its children."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)

    def kill(self, process):
        if not process.killed:
            self.signal(process, signal.SIGKILL)
            process.wait()
            process.killed = True

    def skip(self, seconds):
        """Move the engine's clock on."""
        self.redis.hincrby(KEYS.config, "skew", round(seconds * 1000))

    def hits(self, module):
        return probe.counts(self.folder, module)
