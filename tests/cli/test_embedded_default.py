"""The commands with no Redis URL set, in a project of a user's own."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support.cluster import COMMAND, ROOT, until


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

    def spawn(self, *arguments):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([COMMAND, *arguments], env=self.env, cwd=self.folder, process_group=0, **pipes)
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


def test_the_sample_batch_pauses_and_is_carried_on_by_the_commands_it_prints(project):
    sample = ROOT / "flows/samples/orders.csv"
    out = project.cli("run", "refund_batch", "--file", sample, "--run-id", "demo", code=3)
    assert not project.processes()
    table = dict(line.split() for line in out.partition("COUNT\n")[2].partition("\n\n")[0].splitlines())
    assert table["total"] == "200"
    assert int(table["refunded"]) > 100 > int(table["waiting"]) > 0
    *answers, carry_on = [shlex.split(line)[1:] for line in out.splitlines() if line.startswith("    ")]
    for process in [project.spawn(*answer) for answer in answers]:
        assert "Carry the run on" in finish(process)
    assert f"refunded {int(table['refunded']) + int(table['waiting'])}" in " ".join(project.cli(*carry_on).split())
    assert not project.processes()


def test_a_project_has_its_own_flows_and_workers_packages(project):
    project.own_flows()
    assert "The flows are: approval" in project.cli("run", "xyz", code=2)
    assert json.loads(project.cli("run", "far", "--json"))["output"] == "AWAY"
    (project.folder / "flows/later.py").write_text(
        "from flows.mine import *\nlater = Workflow(name='later', edges=[(START, shout)])\n"
    )
    assert "run later --run-id new" in project.cli("start", "later", "x", "--run-id", "new")
    (project.folder / "flows/broken.py").write_text("1 / 0\n")
    assert "broken.py, line 1): ZeroDivisionError" in project.cli("run", "later", "--run-id", "new", code=2)
    assert not project.processes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_running_and_is_kept(project, number):
    project.own_flows()
    gate = project.folder / "gate"
    process = project.spawn("run", "held", str(gate), "--run-id", "held")
    until(gate.with_suffix(".waiting").exists)
    assert json.loads(project.cli("list", "--json"))[0]["status"] == "running"
    os.killpg(process.pid, number)
    if number == signal.SIGINT:
        until(lambda: "Interrupted" in process.stderr.readline())
    gate.touch()
    process.communicate(timeout=120)
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    until(lambda: not project.processes(), 0 if number == signal.SIGINT else 60)
    assert "RELEASED" in project.cli("run", "held", "--run-id", "held")
