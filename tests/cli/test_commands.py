"""The commands against a deployment: a Redis and a worker that they did not start."""

import json
import os
import pty
import select
import shlex
import subprocess
import sys

import pytest

from tests.support.cluster import COMMAND, Cluster, until

FLOWS = "tests.cli.sample_flows"


@pytest.fixture(scope="module")
def c():
    with Cluster([FLOWS]) as cluster:
        cluster.worker()
        yield cluster


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def refused(done):
    assert (done.returncode, done.stdout) == (2, "")
    assert "Traceback" not in done.stderr
    return done.stderr


def pasted(c, text, word):
    """Run the first command in `text` that holds `word`, as a shell would."""
    line = next(line for line in text.splitlines() if f"orchestrator {word} " in line)
    words = shlex.split(line.rpartition(": ")[2] if not line.startswith("    ") else line)
    return c.cli(*words[1:])


class Terminal:
    def __init__(self, c, *arguments):
        self.end, other = pty.openpty()
        env = c.env | {"TERM": "xterm"}
        self.process = subprocess.Popen([COMMAND, *arguments], env=env, stdin=other, stdout=other, stderr=other)
        os.close(other)
        self.unread = b""

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.end], [], [], 60)[0], self.unread
            self.unread += os.read(self.end, 65536)
        self.unread = self.unread.partition(text.encode())[2]

    def reply(self, prompt, keys):
        self.expect(prompt)
        os.write(self.end, keys.encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.end)


def test_json_is_the_run_info_and_nothing_else(c):
    done = c.cli("run", "echo", "-", "--run-id", "e1", "--state", '{"k": 1}', "--json", input='{"a": [1, "é"]}')
    assert json.loads(succeeded(done)) == c.client.run("e1").info().model_dump(mode="json")
    assert (c.client.run("e1").info().output, c.client.run("e1").info().state) == ({"a": [1, "é"]}, {"k": 1})
    assert done.stderr == ""
    assert "another input" in refused(c.cli("start", "echo", "2", "--run-id", "e1"))
    assert "in use with the flow echo" in refused(c.cli("run", "loud", "--run-id", "e1"))


def test_a_file_ends_in_a_table_and_can_be_exported(c):
    lines = [f"{n:05};{500 if n == 37 else 1}" for n in range(40)]
    (c.folder / "orders.csv").write_text("\n".join(["Order ID;Amount", *lines]))
    out = succeeded(c.cli("run", "rows", "--file", "orders.csv", "--run-id", "-table"))
    table = [line.split() for line in out.splitlines()]
    assert table[table.index(["ORDER_ID", "OUTCOME"]) + 1] == ["00037", "large"]
    assert table[-3:] == [["small", "39"], ["large", "1"], ["total", "40"]]
    exported = succeeded(pasted(c, out, "export")).splitlines()
    assert (exported[:2], len(exported)) == (["order_id,outcome", "00000,small"], 41)
    succeeded(c.cli("export", "-o", "out.json", "--", "-table"))
    assert json.loads((c.folder / "out.json").read_text())[37] == {"order_id": "00037", "outcome": "large"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "aproval", "x"], "Did you mean approval"),
        (["run", "rows", '[{"order_id": "1", "amount": "much"}]'], "0.amount must be of type integer"),
        (["start", "rows"], "needs an input"),
        (["run", "rows", "--file", "short.csv"], "no column amount"),
        (["run", "rows", "--file", "absent.csv"], "Cannot read absent.csv"),
        (["run", "rows", "[]", "--file", "short.csv"], "given twice"),
        (["requests", "absent"], "There is no run 'absent'"),
        (["answer", "absent", "1"], "There is no request 'absent'"),
    ],
)
def test_bad_input_is_refused_and_starts_nothing(c, arguments, cause):
    (c.folder / "short.csv").write_text("order_id\n1\n")
    before = c.client._deployment_.views.runs(limit=1).items
    assert cause in refused(c.cli(*arguments))
    assert [run.id for run in c.client._deployment_.views.runs(limit=1).items] == [run.id for run in before]


def test_a_missing_input_is_bad_usage(c):
    done = c.cli("run", "loud")
    assert done.returncode == 2
    assert "loud was given no input" in done.stderr


def test_a_waiting_run_says_how_to_answer_it(c):
    done = c.cli("run", "approval", "it's $HOME", "--run-id", "a b")
    assert done.returncode == 3
    assert "Pay it's $HOME?" in done.stdout
    (request,) = json.loads(succeeded(c.cli("requests", "a b", "--json")))
    assert "only a completed run" in refused(c.cli("export", "a b"))
    assert "limit must be at most 10" in refused(c.cli("answer", request["id"], '{"approve": true, "limit": 11}'))
    succeeded(pasted(c, done.stdout, "answer"))
    assert "already answered" in refused(c.cli("answer", request["id"], '{"approve": false}'))
    assert '"approve": true' in succeeded(pasted(c, done.stdout, "run"))


def test_an_answer_can_name_the_asking_that_it_is_for(c):
    run = c.client.start("approval", "once")
    run.wait(60)
    (request,) = json.loads(succeeded(c.cli("requests", run.id, "--json")))
    answer = ["answer", request["id"], '{"approve": true}', "--opened-at"]
    assert "opened again" in refused(c.cli(*answer, "2020-01-01T00:00:00Z"))
    succeeded(c.cli(*answer, request["opened_at"]))


def test_no_name_is_assumed_where_it_matters_who_answers(c):
    run = c.client.start("four_eyes", by="ana")
    (request,) = run.wait(60).requests
    assert "Add --by" in refused(c.cli("answer", request.id, '{"approve": true}'))
    answered = c.cli("answer", request.id, '{"approve": true}', "--by", "bo", "--json")
    assert json.loads(succeeded(answered))["answered_by"] == "bo"


def test_a_terminal_is_asked_until_the_answer_fits(c):
    with Terminal(c, "run", "approval", "A1", "--run-id", "asked") as terminal:
        terminal.expect("order: A1")
        terminal.reply("approve (y/n): ", "y\n")
        terminal.reply("default 5): ", "11\n")
        terminal.expect("limit must be at most 10")
        terminal.reply("approve (y/n): ", "n\n")
        terminal.reply("default 5): ", "\n")
        terminal.expect("approval completed")
        assert terminal.process.wait(60) == 0
    assert c.client.run("asked").result() == {"approve": False, "limit": 5}


@pytest.mark.parametrize("keys", ["\n", "\x04"])
def test_a_terminal_may_leave_a_question_open(c, keys):
    with Terminal(c, "run", "approval", "A2") as terminal:
        terminal.reply("approve (y/n): ", keys)
        terminal.expect("1 request waits")
        assert terminal.process.wait(60) == 3


def test_a_message_shows_while_its_node_runs(c):
    gate = c.folder / "gate"
    process = c.spawn("chatty", [COMMAND, "run", "chatty", str(gate)])
    until(lambda: "halfway" in c.log(process))
    gate.touch()
    assert process.wait(60) == 0
    assert c.log(process).endswith("heard\n")


def test_a_failure_is_shown_and_retried(c):
    done = c.cli("run", "flaky", "--run-id", "f1")
    assert done.returncode == 1
    assert "RuntimeError: not yet" in done.stderr
    shown = succeeded(c.cli("show", "f1", "--full"))
    assert all(part in shown for part in ["out: one", "2 attempts", "error: RuntimeError: not yet", "sample_flows.py"])
    assert "f1" in [run["id"] for run in json.loads(succeeded(c.cli("list", "--status", "failed", "--json")))]
    succeeded(pasted(c, done.stderr, "retry"))
    assert c.client.run("f1").result(60) == "lucky"
    assert c.hits(FLOWS)["first_step"] == 1


def test_start_then_cancel(c):
    run_id = succeeded(c.cli("start", "approval", "x")).removesuffix("\n")
    assert json.loads(succeeded(c.cli("cancel", run_id, "--json")))["status"] == "cancelled"
    assert succeeded(c.cli("list", "--limit", "1")).splitlines()[1].split()[:3] == [run_id, "approval", "cancelled"]
    assert c.cli("run", "approval", "--run-id", run_id).returncode == 1


def test_a_wide_tree_is_cut_to_what_matters(c):
    run = c.client.start("rows", [{"order_id": f"o{n}", "amount": -1 if n == 250 else 1} for n in range(300)])
    summary = [line.split() for line in succeeded(c.cli("run", "rows", "--run-id", run.id)).splitlines()]
    assert ["failed", "ValueError:", "a", "negative", "amount"] in summary
    assert summary[-3:] == [["small", "299"], ["failed", "1"], ["total", "300"]]
    shown = succeeded(c.cli("show", run.id))
    assert len(shown.splitlines()) < 120
    assert "a negative amount" in shown.partition("o250")[2]
    assert "270 more (270 completed)" in shown
    assert "o199" in succeeded(pasted(c, shown, "show"))
    (batch,) = json.loads(succeeded(c.cli("show", run.id, "--json", "--limit", "2")))["tree"]["nodes"]
    assert (batch["children"], [child["status"] for child in batch["nodes"]]) == (300, ["completed", "failed"])


def test_sensitive_values_and_escape_codes_are_never_printed(c):
    card = {"holder": "\x1b[2J[bold]ana", "number": "4111-1111"}
    c.client.start("charge", card, run_id="charge").wait(60)
    outputs = [
        succeeded(c.cli("run", "card", json.dumps(card), "--run-id", "card")),
        succeeded(c.cli("show", "charge", "--full")),
        succeeded(c.cli("requests", "charge", "--json")),
        succeeded(c.cli("export", "card", "--json")),
    ]
    for out in outputs:
        assert "[bold]ana" in out
        assert "4111" not in out
        assert "\x1b" not in out


def test_a_queue_without_a_worker_is_named(c):
    process = c.spawn("far", [COMMAND, "run", "far", "--run-id", "far"])
    until(lambda: "worker --queues far" in c.log(process))
    c.client.run("far").cancel()
    assert process.wait(60) == 1


def test_check_lists_the_runs_that_other_code_would_stick(c):
    run = c.client.start("approval", "x")
    run.wait(60)
    assert "none would stick" in succeeded(c.cli("check"))
    (c.folder / "emptied.py").write_text("print('imported')\n")
    done = c.cli("check", "--json", ORCHESTRATOR_FLOWS="emptied")
    assert done.returncode == 1
    assert run.id in [finding["run_id"] for finding in json.loads(done.stdout)["stuck"]]
    assert run.info().status == "waiting"


def test_graph_draws_the_code_here_or_else_what_workers_announced(c):
    assert '["third_time_lucky"]' in succeeded(c.cli("graph", "flaky"))
    (c.folder / "no_flows.py").touch()
    succeeded(c.cli("graph", "flaky", "-o", "flaky.svg", ORCHESTRATOR_FLOWS="no_flows"))
    assert ">third_time_lucky</text>" in (c.folder / "flaky.svg").read_text()


@pytest.mark.parametrize(
    ("command", "source", "cause"),
    [
        ("worker", "x = 1\nimport absent\n", "line 2): ModuleNotFoundError: No module named 'absent'"),
        ("check", "def (\n", "line 1): SyntaxError"),
    ],
)
def test_a_module_that_fails_to_import_is_named(c, command, source, cause):
    (c.folder / f"bad_{command}.py").write_text(source)
    assert f"bad_{command}.py, {cause}" in refused(c.cli(command, ORCHESTRATOR_FLOWS=f"bad_{command}"))


def test_redis_out_of_reach(c):
    message = refused(c.cli("run", "echo", ORCHESTRATOR_REDIS_URL=f"unix://{c.folder}/none.sock"))
    assert "Cannot reach Redis" in message
    assert "ORCHESTRATOR_REDIS_URL" in message


def test_a_run_with_no_worker_says_so_and_is_kept():
    impatient = "from orchestrator.cli import run_workers, main; run_workers._FIRST_WORKER_SECONDS = 1; main()"
    with Cluster([FLOWS]) as idle:
        assert "No worker is running" in idle.cli("start", "echo").stderr
        process = idle.spawn("run", [sys.executable, "-c", impatient, "run", "echo", "--run-id", "kept"])
        assert process.wait(60) == 2
        assert "No worker is running" in idle.log(process)
        assert "run echo --run-id kept" in idle.log(process)
        assert idle.client.run("kept").info().status == "running"


@pytest.mark.parametrize(("arguments", "also"), [(["--help"], {"pydantic", "redis", "rich"}), (["list"], set())])
def test_a_command_imports_only_what_it_needs(c, arguments, also):
    trace = c.cli(*arguments, PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "typer" in imported
    assert not imported & {"celery", "kombu", "jsonschema", "sqlalchemy", "fastapi", "openpyxl", "flows", *also}
