import importlib.resources
import subprocess
import sys
from pathlib import Path

from tests.support.cluster import ROOT

# No plugin, as a user would have it. Reading the model providers' packages as well would take a minute.
CONFIG = """
[mypy]
strict = True
follow_imports = skip
[mypy-orchestrator.*,pydantic.*,pydantic_core.*]
follow_imports = silent
"""


def test_a_type_checker_knows_the_result_of_run_node(tmp_path):
    assert importlib.resources.files("orchestrator").joinpath("py.typed").is_file()
    (tmp_path / "mypy.ini").write_text(CONFIG)
    options = [f"--config-file={tmp_path / 'mypy.ini'}", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, Path(__file__).with_name("typed_flow.py")]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
