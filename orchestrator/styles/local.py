"""A worker for a program that runs a flow with no Redis URL set. It lives as long as the program."""

import atexit
import os
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from orchestrator.client.client import Client
from orchestrator.embedded import Child, Children
from orchestrator.errors import OrchestratorError, UnavailableError
from orchestrator.settings import flow_modules

_MARK = "_ORCHESTRATOR_LOCAL_WORKER"
_START_SECONDS = 120
_lock = threading.Lock()
_workers: dict[tuple[Path, str], Child] = {}


def importable_name(defined: Callable[..., object]) -> str | None:
    """The name under which another process imports its module. A script gets that name here too."""
    if defined.__module__ != "__main__":
        return defined.__module__
    script = sys.modules["__main__"]
    path = Path(getattr(script, "__file__", ""))
    name = script.__spec__.name if script.__spec__ else path.stem if path.suffix == ".py" else None
    if name:
        sys.modules.setdefault(name, script)  # What the workers record names its classes so.
    return name


def refuse_during_import(name: str) -> None:
    if os.environ.get(_MARK):
        raise OrchestratorError(
            f'{name} was run while a worker imported its module. Put the call under `if __name__ == "__main__":`.'
        )


def start_worker(client: Client, cls: type) -> None:
    """Returns once it is ready. A worker that has ended is not started again, but reported."""
    module, settings = importable_name(cls), client._deployment_.settings
    if module is None:
        raise OrchestratorError(
            f"Workers cannot import {cls.__name__}, because it was not defined in a file. Move it into a module."
        )
    if any(f"{module}.".startswith(f"{configured}.") for configured in flow_modules(settings)):
        module = settings.flows
    with _lock:
        if (key := (settings.data_dir, module)) not in _workers:
            _workers[key] = _spawn(module)
        worker, deadline = _workers[key], time.monotonic() + _START_SECONDS
    while (
        not any(live.name.partition("@")[0] == worker.name for live in client.workers()) or worker.exit_code is not None
    ):
        if worker.exit_code is not None or time.monotonic() > deadline:
            raise UnavailableError(
                f"The worker for {cls.__name__} is not running. Its log ends:\n{worker.last_words()}"
            )
        time.sleep(0.05)


def _spawn(modules: str) -> Child:
    name, children = f"local-{uuid.uuid4().hex[:8]}", Children()
    folder = tempfile.TemporaryDirectory(prefix="orchestrator-")
    atexit.register(folder.cleanup)
    atexit.register(children.close)
    return children.start(
        name,
        [sys.executable, "-P", "-m", "orchestrator", "worker", "--name", name, "--concurrency", "4"],
        env={"ORCHESTRATOR_FLOWS": modules, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), _MARK: "1"},
        log=Path(folder.name, "worker.log"),
    )
