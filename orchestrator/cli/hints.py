"""What to type next. Every command printed here works as it stands."""

import json
from typing import TYPE_CHECKING

from orchestrator.cli import forms
from orchestrator.cli.connection import Connection
from orchestrator.cli.options import login_name
from orchestrator.cli.terminal import command, moment, one_line, remark, say

if TYPE_CHECKING:
    from orchestrator.client.models import Request, RunInfo, RunSummary

_REQUESTS_SHOWN = 10


def about(name: str, run_id: str, *options: str) -> str:
    """A command on one run, whose id may itself look like an option."""
    return command(name, *options, "--", run_id) if run_id.startswith("-") else command(name, run_id, *options)


def carry_on(run: "RunSummary") -> str:
    return command("run", run.flow, "--run-id", run.id)


def paused(run_id: str) -> str:
    return f"The run {run_id} is paused. To go on: {about('resume', run_id)}"


def held_back(connection: Connection, run: "RunSummary") -> str | None:
    """Why a run that is being followed may stand still."""
    if run.paused:
        return paused(run.id)
    for limit in connection.client.limits():
        if limit.paused and limit.waiting:
            return f"The limit {limit.name} is paused. To go on: {command('limits', 'resume', limit.name)}"
    return None


def no_worker() -> str:
    return f"No worker is running. Start one: {command('worker')}"


def note_if_idle(connection: Connection, run: "RunSummary") -> None:
    """Say so when a run has work to do and nobody to do it."""
    if run.status == "running" and not connection.views.workers():
        remark(f"No worker is running. Carry the run on: {carry_on(run)}" if connection.embedded else no_worker())


def needs_name(request: "Request") -> bool:
    """Whether it matters who answers. A login name, which several people may share, is then not assumed."""
    return request.exclude_starter or request.separate is not None


def answer_command(request: "Request") -> str:
    value = json.dumps(forms.example(request.response_schema), ensure_ascii=False)
    name = f"reviewer-{request.id[-4:]}" if needs_name(request) else login_name()
    by = ["--by", name] if name else []
    return command("answer", request.id, *([*by, "--", value] if value.startswith("-") else [value, *by]))


def print_how_to_go_on(connection: Connection, run: "RunInfo") -> None:
    """What the run waits for, if anything."""
    if run.signals:
        _print_how_to_signal(run)
    if run.requests:
        _print_how_to_answer(run)
    if run.signals or run.requests:
        then = "Then carry the run on" if connection.embedded else "Follow the run"
        say(f"\n{then}. On a terminal, this also asks what is still open:" if run.requests else f"\n{then}:", "bold")
        say(f"    {carry_on(run)}", "cyan")


def _print_how_to_signal(run: "RunInfo") -> None:
    count = "a signal" if len(run.signals) == 1 else f"{len(run.signals):,} signals"
    say(f"\nIt waits for {count}. To send one yourself, put its value in place of null:", "bold")
    for wait in run.signals[:_REQUESTS_SHOWN]:
        say(f"\n  {wait.name} with the key {wait.key}" + (f", until {moment(wait.deadline)}" if wait.deadline else ""))
        say(
            f"    {command('signal', f'--key={wait.key}', *['--'] * wait.name.startswith('-'), wait.name, 'null')}",
            "cyan",
        )
    if len(run.signals) > _REQUESTS_SHOWN:
        say(f"\n  and {len(run.signals) - _REQUESTS_SHOWN:,} more: {about('show', run.id, '--json')}")


def _print_how_to_answer(run: "RunInfo") -> None:
    requests, shown = run.requests, run.requests[:_REQUESTS_SHOWN]
    count = "1 request waits" if len(requests) == 1 else f"{len(requests):,} requests wait"
    say(f"\n{count} for an answer. Change each example to what you mean:", "bold")
    for request in shown:
        say(f"\n  {one_line(request.message or request.node)}")
        if request.reason:
            say(f"  The last answer was refused: {one_line(request.reason)}", "red")
        say(f"    {answer_command(request)}", "cyan")
    if len(requests) > len(shown):
        say(f"\n  and {len(requests) - len(shown):,} more: {about('requests', run.id)}")
    if any(map(needs_name, shown)):
        say("\nSome need different people: put each one's own name after --by.")
