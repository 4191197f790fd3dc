import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import redis

from orchestrator.embedded import attach
from orchestrator.errors import UnavailableError

HOLD = """
import sys, time, pathlib
from orchestrator.embedded import attach
print(attach(pathlib.Path(sys.argv[1])).url, flush=True)
sys.stdin.read()
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def processes(data_dir):
    """The monitor and the server, which both work in the server's folder."""
    return [p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(str(data_dir))]


def connect(attachment):
    return redis.Redis.from_url(attachment.url, decode_responses=True)


def hold(data_dir):
    user = subprocess.Popen(
        [sys.executable, "-c", HOLD, data_dir],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert user.stdout.readline().startswith(b"unix://")
    return user


def test_the_server_is_private_and_durable(tmp_path):
    with attach(tmp_path) as attachment:
        config = connect(attachment).config_get("*")
        assert os.stat(config["unixsocket"]).st_mode & 0o077 == 0
    assert (config["port"], config["appendonly"], config["appendfsync"]) == ("0", "yes", "always")
    assert config["maxmemory-policy"] == "noeviction"
    assert (tmp_path / "redis").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("name", ["plain", "Application Support", "what?#%41 é", "long" * 40])
def test_data_outlives_the_server_in_any_folder(tmp_path, name):
    with attach(tmp_path / name) as attachment:
        connect(attachment).set("kept", "yes")
    until(lambda: not processes(tmp_path))
    with attach(tmp_path / name) as attachment:
        assert connect(attachment).get("kept") == "yes"


def test_the_last_user_stops_a_shared_server(tmp_path):
    first, second = attach(tmp_path), attach(tmp_path)
    pid = connect(first).info()["process_id"]
    first.close()
    first.close()
    assert connect(second).info()["process_id"] == pid
    second.close()
    assert not os.path.exists(second.url.removeprefix("unix://"))
    until(lambda: not processes(tmp_path))


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_nothing_outlives_a_user_that_never_closed(tmp_path, ending):
    user = hold(tmp_path)
    assert len(processes(tmp_path)) == 2
    if ending == "kill":
        user.kill()
    user.communicate()
    until(lambda: not processes(tmp_path))


def test_ctrl_c_in_the_first_command_leaves_the_server_to_the_second(tmp_path):
    first = hold(tmp_path)
    with attach(tmp_path) as second:
        pid = connect(second).info()["process_id"]
        os.killpg(first.pid, signal.SIGINT)
        first.communicate()
        assert connect(second).info()["process_id"] == pid


def test_users_that_come_as_others_go_lose_nothing(tmp_path):
    def visit(number):
        time.sleep(number % 7 * 0.03)
        with attach(tmp_path) as attachment:
            return connect(attachment).incr("visits")

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(visit, range(30))) == list(range(1, 31))
    until(lambda: not processes(tmp_path))


def test_a_forked_child_that_closes_does_not_let_go_for_its_parent(tmp_path):
    with attach(tmp_path) as attachment:
        pid = connect(attachment).info()["process_id"]
        if (child := os.fork()) == 0:
            attachment.close()
            os._exit(0)
        os.waitpid(child, 0)
        attach(tmp_path).close()
        assert connect(attachment).info()["process_id"] == pid


def test_a_killed_server_comes_back_with_its_data(tmp_path):
    with attach(tmp_path) as attachment:
        connect(attachment).set("kept", "yes")
        pid = connect(attachment).info()["process_id"]
        os.kill(pid, signal.SIGKILL)
        until(lambda: not psutil.pid_exists(pid))
        with attach(tmp_path) as again:
            assert connect(again).get("kept") == "yes"


def test_a_server_whose_monitor_was_killed_is_shared_and_stopped(tmp_path):
    with attach(tmp_path) as attachment:
        server = psutil.Process(connect(attachment).info()["process_id"])
        server.parent().kill()
        until(lambda: len(processes(tmp_path)) == 1)
        with attach(tmp_path) as again:
            assert connect(again).info()["process_id"] == server.pid
    until(lambda: not processes(tmp_path))


def test_damaged_data_is_reported_and_left_alone(tmp_path):
    attach(tmp_path).close()
    (journal,) = tmp_path.glob("redis/appendonlydir/*.incr.aof")
    journal.write_bytes(b"not a journal\r\n")
    with pytest.raises(UnavailableError, match=r"(?s)server\.log.*Bad file format"):
        attach(tmp_path)
    assert journal.read_bytes() == b"not a journal\r\n"


def test_a_data_folder_that_cannot_be_made_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UnavailableError, match="ORCHESTRATOR_DATA_DIR"):
        attach(tmp_path / "file")
