"""`--dry-run`: what was read, and what the flow's preview makes of it."""

import dataclasses
from typing import TYPE_CHECKING, Any

from orchestrator.batchfiles.results import results_of
from orchestrator.cli import files, report
from orchestrator.cli.connection import Connection
from orchestrator.cli.following import follow
from orchestrator.cli.terminal import print_json, say
from orchestrator.values.schema import masked

if TYPE_CHECKING:
    from orchestrator.batchfiles import BatchFile
    from orchestrator.client.models import Flow, RunInfo, RunSummary


@dataclasses.dataclass(frozen=True)
class DryRun:
    name: str
    flow: "Flow | None"
    input: Any
    file: "BatchFile | None"
    as_json: bool

    def without_preview(self) -> None:
        if self.as_json:
            return self._print_json(None)
        self._print_file()
        results = results_of(shown := self._masked_input())
        if results.rows:
            report.print_rows(results.rows[: report.ROWS], len(results.rows), None)
        else:
            report.print_value(shown, None)
        say(f"\n{self.name} has no preview, so this shows only what was read, not what it would do.")
        self._print_end()

    def with_preview(self, connection: Connection, preview: "RunSummary", concurrency: int) -> "RunInfo | None":
        """None after Ctrl-C."""
        if self.as_json:
            return follow(connection, preview, concurrency, None, ask=False, quiet=True, show=self._print_json)
        self._print_file()

        def show(info: "RunInfo") -> None:
            report.print_outcome(connection, info)
            self._print_end()

        return follow(connection, preview, concurrency, None, ask=False, quiet=False, show=show)

    def _masked_input(self) -> Any:
        return masked(self.flow.input_schema if self.flow else None, self.input)

    def _print_file(self) -> None:
        for line in files.account(self.file) if self.file else ():
            say(line)

    def _print_end(self) -> None:
        if self.file:
            files.remark_warnings(self.file)
        say(f"\nThis was a dry run: {self.name} was not started.", "bold")

    def _print_json(self, preview: "RunInfo | None") -> None:
        file = self.file and {name: value for name, value in vars(self.file).items() if name != "input"}
        info = preview and preview.model_dump(mode="json")
        print_json({"file": file, "input": self._masked_input(), "preview": info})
