"""An execution's requests: how they are stored, and what their answers mean for its next turn."""

import json
from collections.abc import Iterable
from typing import Any, cast

from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.requests import CONFIRMATION, Question, refusal, typed_answer
from orchestrator.errors import NodeTimeoutError
from orchestrator.store.protocol import commands
from orchestrator.store.queries import request_id
from orchestrator.store.work import Lease
from orchestrator.values.codec import pack, plain
from orchestrator.values.digest import dumps
from orchestrator.values.schema import masked, sensitive_names
from orchestrator.values.sensitive import MASK, Secrets


def request_record(lease: Lease, question: Question, again: bool, together: bool) -> commands.Question:
    record: commands.Question = {
        "id": request_id(lease.key, lease.run["nonce"], lease.id, question.name),
        "again": again,
        "together": together,
        "name": dumps(question.name),
        "body": dumps(question.body),
        "shown": dumps(question.shown | {"node": lease.execution["path"]}),
        "roles": question.roles,
        "timeout": max(round(question.timeout * 1000), 1) if question.timeout else 0,
        "default": question.default or "",
        "shown_default": question.shown_default or "",
        "exclude_starter": question.exclude_starter,
        "separate": question.separate or "",
    }
    return cast(commands.Question, {name: value for name, value in record.items() if value})


def reruns(node: BaseNode, names: Iterable[str]) -> bool:
    """Whether an answer to one of these makes the body run. If not, the answers are the output."""
    return bool(node.rerun_on_resume) or any(name.startswith(CONFIRMATION) for name in names)


class Answers:
    def __init__(self, lease: Lease) -> None:
        self._record = lease.execution
        self._answered = {request["id"]: request for request in lease.requests if request["status"] == "answered"}
        asked = set(self._record.get("asked", ()))
        self._awaited = [request for request in lease.requests if request["id"] in asked]

    def refused(self) -> commands.Turn | None:
        """The arguments that reopen a request whose answer a Python validator refuses."""
        for id, request in self._answered.items():
            body = json.loads(request["body"])
            if reason := refusal(body, request["answer"]):
                return {"request": id, "reason": _secrets_of(body, request["answer"]).scrub(reason)}
        return None

    def lapse(self, node: BaseNode) -> NodeTimeoutError | None:
        for request in self._awaited:
            if request["status"] == "expired":
                seconds, message = request["timeout"] / 1000, json.loads(request["body"])["message"]
                text = f"Nobody answered {node.name}'s request {message!r} within its timeout of {seconds:g} s"
                return NodeTimeoutError(node.name, seconds, text)
        return None

    def reruns(self, node: BaseNode) -> bool:
        return not self._awaited or reruns(node, (json.loads(request["name"]) for request in self._awaited))

    def still_awaited(self, node: BaseNode) -> commands.Turn | None:
        """The arguments that go on waiting, if there is nothing to act on yet."""
        if not self._awaited:
            return None
        if self.reruns(node):
            ready = len(self._answered) > self._record["used"]
        else:
            ready = all(request["id"] in self._answered for request in self._awaited)
        return None if ready else {"questions": [{"id": r["id"]} for r in self._awaited], "used": len(self._answered)}

    def resume_inputs(self) -> dict[str, str]:
        """Each answer as packed plain data, by its interrupt id."""
        found = {}
        for request in self._answered.values():
            body = json.loads(request["body"])
            data = plain(pack(typed_answer(body, request["answer"]), "An answer"))
            found[json.loads(request["name"])] = pack(data, "An answer", _secrets_of(body, request["answer"])).text
        return found

    def output(self, secrets: Secrets) -> Any:
        found = {}
        for request in self._awaited:
            body = json.loads(request["body"])
            secrets.values |= _secrets_of(body, request["answer"]).values
            found[json.loads(request["name"])] = typed_answer(body, request["answer"])
        return found if len(found) > 1 else next(iter(found.values()))


def _secrets_of(body: dict[str, Any], answer: str) -> Secrets:
    secrets, value = Secrets(sensitive_names(body["schema"])), json.loads(answer)
    pack(value, "An answer", secrets)
    if masked(body["schema"], value) == MASK:
        secrets.remember(value)
    return secrets
