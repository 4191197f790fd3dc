"""docs/tutorial.md, followed in an empty folder with no Redis set."""

import os
import re
import shlex
import subprocess
import sys

from tests.support.cluster import COMMAND, ROOT

PAGE = (ROOT / "docs" / "tutorial.md").read_text()
FILES = dict(re.findall(r"^```py\w*\n# (\S+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
COMMANDS = re.findall(r"^orchestrator (.*)", PAGE, re.MULTILINE)


def test_its_commands_and_tests_do_what_it_says(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("ORCHESTRATOR_")}
    env |= {"ORCHESTRATOR_DATA_DIR": str(tmp_path / "data"), "PYTHONPATH": str(ROOT)}

    def run(*words):
        return subprocess.run(words, cwd=tmp_path, env=env, input="", capture_output=True, text=True, timeout=200)

    expected = [
        (0, "flows/payout.py"),
        (3, "parcel.arrived with the key A-1"),
        (0, ""),
        (3, "Refund A-1?"),
        (0, "Refund A-1?"),
        (0, "Answered"),
        (0, "refunded 9900"),
        (0, "pay@payment"),
        (0, ",answer,return-1,take_back,ana,"),
        (0, "5 a second"),
    ]
    request_id = ""
    for command, (code, text) in zip(COMMANDS, expected, strict=True):
        done = run(COMMAND, *shlex.split(command.replace("REQUEST_ID", request_id), comments=True))
        assert done.returncode == code and text in done.stdout, (command, done.stdout, done.stderr)
        if command == "init":
            for name, source in FILES.items():
                (tmp_path / name).write_text(source)
        elif command == "requests":
            request_id = done.stdout.splitlines()[1].split()[0]

    assert "4 passed" in (tested := run(sys.executable, "-m", "pytest", "-q").stdout), tested
