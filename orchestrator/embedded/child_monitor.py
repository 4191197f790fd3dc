"""Runs one command for as long as standard input stays open: `child_monitor.py GRACE_SECONDS COMMAND...`.

The other end of that pipe belongs to the parent, and closes however the parent ends. This runs as a
script on the standard library alone.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress


def _run(grace_seconds: float, command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    while child.poll() is None and not select.select([sys.stdin], [], [], 0.1)[0]:
        pass
    # To the main process only: a Celery worker whose whole group is signalled drops its running tasks.
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(grace_seconds)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    code = child.wait()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(_run(float(sys.argv[1]), sys.argv[2:]))
