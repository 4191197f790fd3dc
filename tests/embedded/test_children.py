import subprocess
import sys
import time

import psutil

from orchestrator.embedded import Children

POLITE = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit("asked to stop"))
print("ready", flush=True)
time.sleep(200)
"""
PARENT = """
import time
from orchestrator.embedded import Children
children = Children(grace_seconds=0.2)
children.start("stubborn", ["sh", "-c", "trap '' TERM; sleep 200 & echo ready; wait"])
time.sleep(200)
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_children_are_asked_to_stop_and_waited_for(tmp_path):
    with Children() as children:
        child = children.start("polite", [sys.executable, "-c", POLITE], log=tmp_path / "log")
        until(lambda: "ready" in child.last_words())
        assert children.ended() == []
    assert child.last_words(1) == "asked to stop"


def test_a_child_that_ends_is_reported_with_its_code(tmp_path):
    with Children() as children:
        child = children.start("brief", ["sh", "-c", "echo $WORD; exit 4"], env={"WORD": "bye"}, log=tmp_path / "log")
        until(children.ended)
        assert (child.exit_code, child.last_words()) == (4, "bye")


def test_a_killed_parent_takes_stubborn_children_and_theirs_with_it():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"ready\n"
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(family) == 3
    until(lambda: not any(map(alive, family)))
