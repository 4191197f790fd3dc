import subprocess
import sys
from pathlib import Path

import pytest

FLOW = """
from orchestrator import START, Workflow

def shout(node_input):
    return node_input.upper()

loud = Workflow(name="loud", edges=[(START, shout)])
"""
TEST = """
from flows.mine import loud

def test_loud(harness):
    assert harness.start(loud, "a").result() == "A"
"""


@pytest.mark.parametrize("package", [True, False], ids=["package", "bare folder"])
def test_a_projects_tests_import_its_own_flows(tmp_path, package):
    files = {"flows/mine.py": FLOW, "tests/test_mine.py": TEST} | ({"flows/__init__.py": ""} if package else {})
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run([Path(sys.executable).with_name("pytest")], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout + done.stderr
