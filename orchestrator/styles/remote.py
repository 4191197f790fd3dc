"""A run of a flow class, from the side of the program that started it."""

import asyncio
import dataclasses
import functools
import json
import logging
import os
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, Self

from orchestrator.authoring import instance
from orchestrator.authoring.context import Context
from orchestrator.client.client import Client
from orchestrator.client.models import Request
from orchestrator.errors import MissingCodeError, OrchestratorError, UnavailableError, WorkflowDataError
from orchestrator.settings import load_settings
from orchestrator.store import queries
from orchestrator.store.protocol import keys
from orchestrator.store.protocol.records import RunRecord
from orchestrator.styles import invocation, local
from orchestrator.styles.asking import label_of
from orchestrator.styles.flow import Flow, Launch
from orchestrator.values.classes import class_path, loaded_class
from orchestrator.values.codec import Packed, pack, plain, unpack
from orchestrator.values.failures import Failure, restore

log = logging.getLogger("orchestrator")


def as_child(flow: Flow, value: Any, run_id: str | None) -> Coroutine[Any, Any, Any] | None:
    """Inside a node, running a flow is calling a child. None anywhere else."""
    running = instance.current.get()
    if running is None or running.replay.closed:
        return None
    own = invocation.current.get()
    if own and own.instance is running:
        return own.run_node(flow, value, run_id)
    return Context(running).run_node(flow, value, run_id=run_id)


@functools.cache
def _client(process: int, *settings: object) -> Client:
    return Client()


@dataclasses.dataclass(frozen=True)
class Asked:
    """A request, with its payload as it was given and the label of `make_question`."""

    request: Request
    label: dict[str, Any]
    payload: Any


class Remote:
    def __init__(self, cls: type[Flow], run_id: str = "") -> None:
        local.refuse_during_import(cls.__name__)
        settings = load_settings()
        self.cls, self.id, self.module = cls, run_id, local.importable_name(cls)
        self.client = _client(os.getpid(), settings.redis_url, settings.namespace, settings.data_dir)
        self.deployment = self.client._deployment_
        self._told: set[str] = set()

    @classmethod
    def start(cls, flow: Flow, value: Any, run_id: str | None) -> Self:
        name, setup = type(flow).__name__, flow._flow_setup_()
        if loaded_class(class_path(type(flow))) is not type(flow):
            raise WorkflowDataError(f"Workers cannot find {name}. Define it at the top level of a module.")
        remote = cls(type(flow))
        if "edits" in setup:  # Not foreign, so that a worker which cannot make them hands the run back.
            setup["edits"] = pack(setup["edits"], f"The workers that were added to {name}")
        text = pack(Launch(value, setup) if setup else value, f"The input of {name}", foreign=True).text
        if problem := remote.unserved():
            raise UnavailableError(f"{problem} Nothing was started.")
        given = Packed(text.replace('"class":"__main__:', f'"class":"{remote.module}:'))
        remote.id = remote.client.start(name, given, run_id).id
        return remote

    @classmethod
    def attach(cls, flow_class: type[Flow], run_id: str) -> Self:
        remote = cls(flow_class, run_id)
        if (flow := remote.record()[0]["flow"]) != flow_class.__name__:
            raise WorkflowDataError(f"The run {run_id!r} is one of {flow}, not of {flow_class.__name__}.")
        return remote

    def unserved(self) -> str | None:
        """What is wrong, if no worker has the flow and none can be started here."""
        if any(self.cls.__name__ in worker.flows for worker in self.client.workers()):
            return None
        if self.deployment.embedded:
            local.start_worker(self.client, self.cls)
            return None
        return (
            f"No running worker has the flow {self.cls.__name__}. "
            f"Start one with `ORCHESTRATOR_FLOWS={self.module or 'MODULE'} orchestrator worker`."
        )

    def record(self) -> tuple[RunRecord, str | None]:
        run, (result,) = self.deployment.patiently(lambda: self.deployment.views.record(self.id, f"o{keys.ROOT}"))
        return run, result

    def asked(self, requests: list[Request]) -> list[Asked]:
        found = self.deployment.patiently(
            lambda: queries.requests(self.deployment.store, [each.id for each in requests])
        )
        by_id = {each.id: each for each in requests}
        return [
            Asked(by_id[id], label_of(json.loads(record["name"])), _opened(json.loads(record["body"])["payload"]))
            for id, record, _ in found
        ]

    def request(self, request_id: str) -> Request:
        """Open or settled."""
        return self.deployment.patiently(lambda: self.deployment.views.request(request_id))

    def cursor(self) -> str | None:
        """Where the run's log stands."""
        return self.record()[0].get("cursor")

    def messages(self, cursor: str | None) -> Iterator[tuple[str, str | None]]:
        """Each entry of the log after that, as its id and, if it is a message, its text."""
        while entries := self.deployment.patiently(functools.partial(self.deployment.views.log, self.id, cursor)):
            yield from ((entry.id, entry.text if entry.kind == "message" else None) for entry in entries)
            cursor = entries[-1].id

    def opened_since(self, cursor: str) -> list[str]:
        """The ids of the requests that opened after that, oldest first."""
        ids: list[str] = []
        while entries := self.deployment.patiently(functools.partial(self.deployment.views.log, self.id, cursor)):
            ids += [entry.subject for entry in entries if (entry.kind, entry.text) == ("request", "open")]
            cursor = entries[-1].id
        return list(dict.fromkeys(ids))

    def look(self) -> tuple[str, list[Request]]:
        """The status and the open requests. Tells of a run that has work to do and no worker to do it."""
        run, _ = self.record()
        if run["status"] == "running" and (problem := self.unserved()):
            self.tell(f"The run {self.id} waits. {problem}")
        requests = self.client.requests(self.id) if run.get("requests") else []
        # "waiting" with no request is a moment between an answer or a deadline and the work that follows it.
        if run["status"] == "waiting" and (not requests or self.cursor() != run.get("cursor")):
            return "running", requests
        return run["status"], requests

    async def watch(self) -> AsyncIterator[tuple[str, list[Request]]]:
        """Looks until the run has ended or is stuck."""
        began = time.monotonic()
        while True:
            status, requests = await asyncio.to_thread(self.look)
            yield status, requests
            if status not in ("running", "waiting"):
                return
            await asyncio.sleep(min(0.01 + (time.monotonic() - began) / 10, 0.25))

    def tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            log.warning("%s", text)

    def tell_of(self, request: Request) -> None:
        self.tell(f"The run {self.id} waits for a person. Answer with `orchestrator answer {request.id}`.")

    def result(self) -> Any:
        """Of a run that has ended or is stuck, with its types. A step's own error is raised as it was."""
        run, result = self.record()
        if run["status"] == "completed":
            return _opened((result or "\nnull").partition("\n")[2])
        if run["status"] == "failed" and result:
            error = restore(Failure.load(result))
            error.add_note(f"`orchestrator show {self.id}` has the run's history.")
            raise error
        raise OrchestratorError(f"The run {self.id!r} is {run['status']}. {run.get('error') or ''}".strip())


def _opened(text: str) -> Any:
    try:
        return unpack(Packed(text))
    except MissingCodeError:  # Its class is one that only the workers import.
        return plain(Packed(text))
