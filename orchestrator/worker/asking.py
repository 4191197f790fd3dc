"""What a turn changes among its execution's requests, in pieces small enough not to hold Redis up."""

from orchestrator.store.protocol.commands import Turn
from orchestrator.store.protocol.records import RequestRecord

_AT_ONCE = 100
_BYTES_AT_ONCE = 400_000


def to_ask(turn: Turn, requests: list[RequestRecord]) -> list[Turn]:
    """`requests` are as the worker has read them. The last piece says what Redis must still find if it is to wait."""
    status: dict[str, str] = {request["id"]: request["status"] for request in requests}
    wanted = {question["id"]: question for question in turn["questions"]}
    opening = [
        question
        for id, question in wanted.items()
        if status.get(id, "closed") == "closed" or (question.get("again") and status[id] != "open")
    ]
    if len(opening) > _AT_ONCE:  # An answer that has been used is given up as late as can be.
        opening.sort(key=lambda question: "again" in question)
    closing = [id for id in status if id not in wanted and status[id] in ("open", "expired")]
    pieces = _pieces([*(Turn(closing=[id]) for id in closing), *(Turn(questions=[q]) for q in opening)], requests)
    status |= dict.fromkeys(closing, "closed") | {question["id"]: "open" for question in opening}
    settled = sum(each in ("answered", "expired") for each in status.values())
    last: Turn = {
        "asked": list(wanted),
        "open": sum(status[id] == "open" for id in wanted),
        "due": settled > turn["used"],
    }
    pieces[-1] |= last
    return pieces


def to_retry(requests: list[RequestRecord]) -> list[Turn]:
    """The next attempt asks again what nobody answered in time."""
    return _pieces([{"closing": [request["id"]]} for request in requests if request["status"] == "expired"], requests)


def _pieces(changes: list[Turn], requests: list[RequestRecord]) -> list[Turn]:
    sizes = {request["id"]: len(request["body"]) for request in requests}
    pieces: list[Turn] = [{"questions": [], "closing": []}]
    count = size = 0
    for change in changes:
        if count >= _AT_ONCE or size > _BYTES_AT_ONCE:
            pieces.append({"questions": [], "closing": []})
            count = size = 0
        for id in change.get("closing", ()):
            pieces[-1]["closing"].append(id)
            size += sizes[id]
        for question in change.get("questions", ()):
            pieces[-1]["questions"].append(question)
            size += len(question.get("body", "")) + sizes.get(question["id"], 0)
        count += 1
    return pieces
