"""The commands with no Redis URL set, in a project of a user's own."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import redis

from orchestrator.embedded import attach
from tests.support.cluster import COMMAND, KEYS, ROOT, until


class Project:
    def __init__(self, folder):
        self.folder, self.started = folder, []
        self.data = str(folder / "the data")
        ours = ("ORCHESTRATOR_", "SHOP_", "PAYMENTS_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.env |= {"ORCHESTRATOR_DATA_DIR": self.data, "PROBE_DIR": str(folder), "PYTHONPATH": str(ROOT)}

    def own_flows(self):
        for package in ("flows", "workers"):
            (self.folder / package).mkdir()
        (self.folder / "workers/__init__.py").write_text("raise SystemExit('not the workers you want')\n")
        (self.folder / "flows/__init__.py").touch()
        shutil.copy(Path(__file__).with_name("sample_flows.py"), self.folder / "flows/mine.py")

    def installed_clone(self):
        """What ./demo needs of a clone, with this environment standing in for the .venv that it would install."""
        for name in ("demo", "scripts/setup", "pyproject.toml"):
            (self.folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, self.folder / name)
        (self.folder / "flows").symlink_to(ROOT / "flows")
        (self.folder / ".venv").mkdir()
        (self.folder / ".venv/bin").symlink_to(Path(COMMAND).parent)
        shutil.copy(ROOT / "pyproject.toml", self.folder / ".venv/installed-plain")

    def spawn(self, *arguments, program=COMMAND):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([program, *arguments], env=self.env, cwd=self.folder, process_group=0, **pipes)
        self.started.append(process)
        return process

    def cli(self, *arguments, code=0):
        return finish(self.spawn(*arguments), code)

    def processes(self):
        """Workers and Redis rename themselves, which wipes their environment, so they are told by their folder."""
        return [p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(str(self.folder))]


def finish(process, code=0):
    out, err = process.communicate(timeout=180)
    assert process.returncode == code, out + err
    assert "Traceback" not in err
    return out + err


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for process in project.started:
        process.kill()
        process.wait()


def test_the_demo_keeps_away_from_real_payments(project):
    project.installed_clone()
    project.env["PAYMENTS_URL"] = "set"
    assert "unset PAYMENTS_URL" in finish(project.spawn(program="./demo"), code=2)


def test_the_demo_pauses_and_is_carried_on_by_the_commands_it_prints(project):
    project.installed_clone()
    out = finish(project.spawn(program="./demo"))
    assert not project.processes()
    table = dict(line.split() for line in out.partition("COUNT\n")[2].partition("\n\n")[0].splitlines())
    assert table["total"] == "200"
    assert int(table["refunded"]) > 100 > int(table["waiting"]) > 0
    *answers, carry_on = [line for line in out.splitlines() if line.startswith("    ")]
    for process in [project.spawn("-c", answer, program="sh") for answer in answers]:
        assert "Carry the run on" in finish(process)
    ending = finish(project.spawn("-c", carry_on, program="sh"))
    assert f"refunded {int(table['refunded']) + int(table['waiting'])}" in " ".join(ending.split())
    assert not project.processes()


def test_a_project_has_its_own_flows_and_workers_packages(project):
    project.own_flows()
    assert f"in {project.folder}/flows. The flows are: approval" in project.cli("run", "xyz", code=2)
    assert "no ORCHESTRATOR_REDIS_URL set" in project.cli("show", "xyz", code=2)
    assert json.loads(project.cli("run", "far", "--json"))["output"] == "AWAY"
    (project.folder / "flows/later.py").write_text(
        "from flows.mine import *\nlater = Workflow(name='later', edges=[(START, shout)])\n"
    )
    assert "run later --run-id new" in project.cli("start", "later", "x", "--run-id", "new")
    (project.folder / "flows/broken.py").write_text("1 / 0\n")
    assert "broken.py, line 1): ZeroDivisionError" in project.cli("run", "later", "--run-id", "new", code=2)
    assert not project.processes()


def test_ctrl_c_leaves_nothing_running_and_keeps_the_run(project):
    project.own_flows()
    gate = project.folder / "gate"
    process = project.spawn("run", "held", str(gate), "--run-id", "held")
    until(gate.with_suffix(".waiting").exists)
    assert json.loads(project.cli("list", "--json"))[0]["status"] == "running"
    os.killpg(process.pid, signal.SIGINT)
    until(lambda: "Interrupted" in process.stderr.readline())
    gate.touch()
    process.communicate(timeout=120)
    assert process.returncode == 130
    assert not project.processes()
    assert "RELEASED" in project.cli("run", "held", "--run-id", "held")


def test_a_deadline_that_passed_while_nothing_ran_is_met_by_the_next_command(project):
    project.own_flows()
    project.cli("run", "hurried", "--run-id", "late", code=3)
    with attach(Path(project.data)) as server, redis.Redis.from_url(server.url) as connection:
        connection.hincrby(KEYS.config, "skew", 24 * 3600 * 1000)
    assert json.loads(project.cli("run", "hurried", "--run-id", "late", "--json"))["output"] == "too late"


def test_an_unknown_id_says_which_server_was_asked(project):
    project.own_flows()
    where = f"embedded server in {project.data}"
    assert where in project.cli("show", "absent", code=2)
    assert where in project.cli("answer", "absent", "true", code=2)
    assert where not in project.cli("run", "absent", code=2)
