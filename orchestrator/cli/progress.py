"""A run's progress: a bar on a terminal, and otherwise a line now and then."""

import sys
import time
from typing import Self

from rich import progress

from orchestrator.cli.terminal import console, one_line, remark
from orchestrator.client.models import RunSummary

_LINE_SECONDS = 5


class Progress:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._next_line = time.monotonic() + _LINE_SECONDS
        # Messages stay above the bar only if both go through the same console.
        where = console() if sys.stdout.isatty() else console(stderr=True)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TextColumn("{task.fields[counts]}", markup=False),
            progress.TimeElapsedColumn(),
            console=where,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=5,
            disable=quiet or not where.is_interactive,
        )
        self._task = self._bar.add_task("", total=None, counts="")
        self._where = where
        self._last = ""

    def update(self, run: RunSummary, ready: bool) -> None:
        done, total = run.executions.done, run.executions.total
        counts = f"{done:,}/{total:,} steps" + (f", {run.open_requests:,} waiting" if run.open_requests else "")
        counts = counts if ready else "starting a worker"
        self._bar.update(self._task, description=one_line(run.flow), completed=done, total=total, counts=counts)
        if self._bar.disable and not self._quiet and counts != self._last and time.monotonic() > self._next_line:
            self._last, self._next_line = counts, time.monotonic() + _LINE_SECONDS
            remark(f"{one_line(run.flow)}: {counts}")

    def note(self, text: str) -> None:
        """A remark that does not tear the bar."""
        remark(text, "yellow", to=None if self._bar.disable or not sys.stderr.isatty() else self._where)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
