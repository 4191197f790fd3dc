"""An exception as a record, and the record as an exception of the original class.

An exception is a value and holds values, so the codec and this module need each other. The codec is passed in.
"""

import asyncio
import contextlib
import dataclasses
import itertools
import json
import os
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import PydanticCustomError, ValidationError

from orchestrator.errors import MissingCodeError, NodeError, OrchestratorError, WorkflowDataError
from orchestrator.values import stand_ins
from orchestrator.values.carried import ABSENT, Carried, give_body, held_by, is_group, properties_of, read
from orchestrator.values.classes import class_path, loaded_class
from orchestrator.values.digest import dumps
from orchestrator.values.sensitive import MASK, Secrets

Write = Callable[[Any], tuple[str, str | None]]
"""Gives a value's stored text, and one that the first release can read."""
Read = Callable[[str], Any]

_LONGEST = 20_000
_DEEPEST = 4
_ENGINE_FOLDERS = (f"{Path(__file__).parents[1]}{os.sep}", f"{Path(asyncio.__file__).parent}{os.sep}")


class RemoteTraceback(Exception):
    """The cause of a restored error: where it was raised, on another worker."""

    def __init__(self, node: str, trace: str) -> None:
        super().__init__(node, trace)
        self.node, self.trace = node, trace
        self.masked: tuple[str, str] | None = None
        """The error's text, and how it was shown there, if that hid anything."""

    def __str__(self) -> str:
        return f"in {self.node}\n{self.trace.rstrip()}"


@dataclasses.dataclass(frozen=True)
class Failure:
    """`summary` and `traceback` are masked and fit to show; the other fields are for the parent.

    A worker of the first release fails on any other field, and on a value that it cannot read. So what only later ones
    can use is in `more`, which is stored beside the content of `args`, where that worker does not look.
    """

    kind: str
    text: str
    summary: str
    node: str = ""
    traceback: str = ""
    args: str = "[]"
    attributes: dict[str, str] = dataclasses.field(default_factory=dict)
    members: list[str] = dataclasses.field(default_factory=list)
    more: dict[str, Any] = dataclasses.field(default_factory=dict)

    def dump(self) -> str:
        fields = dict(self.__dict__)
        if more := fields.pop("more"):
            fields["args"] = dumps({"$": "tuple", "v": json.loads(self.args), "+more": dumps(more)})
        return dumps(fields)

    @classmethod
    def load(cls, text: str) -> "Failure":
        fields = json.loads(text)
        if fields.get("args", "").startswith("{"):
            args = json.loads(fields["args"])
            fields |= {"args": dumps(args["v"]), "more": json.loads(args["+more"])}
        return cls(**fields)


def record(
    error: BaseException, node: str, secrets: Secrets, write: Write, holders: tuple[BaseException, ...] = ()
) -> Failure:
    """`holders` are the errors that hold this one, which it may hold in turn."""
    within, known = (*holders, error), dict[int, Failure]()

    def nested(other: BaseException) -> Any:
        if len(within) > _DEEPEST or any(other is holder for holder in within):
            return ABSENT
        if id(other) not in known:
            known[id(other)] = record(other, node, secrets, write, within)
        return known[id(other)]

    carried = Carried(error, nested)
    parts = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    members = [record(member, node, secrets, write, holders) for member in parts]
    text = carried.text(_whole_text(error))[:_LONGEST]
    if isinstance(error, ValidationError):
        problems = [_problem(problem, write) for problem in error.errors()]
        args: Any = [error.title, problems]
        shown = "; ".join(f"{'.'.join(map(str, p['loc'])) or error.title}: {p['msg']}" for p in problems[:10])
        text = shown  # Its own text quotes the input.
    else:
        args = carried.value([read(error, "message")] if members else list(error.args))
        shown = "; ".join(member.summary for member in members[:10]) or text
    origin = error.__cause__ if isinstance(error.__cause__, RemoteTraceback) else None
    trace = f"{origin.trace}{_passage(error, node)}" if origin else _trace(error)
    summary = f"{type(error).__name__}: {shown}" if shown else type(error).__name__
    for whole, masked in _masked_before(error):
        summary, trace = summary.replace(whole, masked), trace.replace(whole, masked)
    failure = Failure(
        kind=class_path(type(error)),
        text=text,
        summary=secrets.scrub(carried.credentials.scrub(summary)),
        node=origin.node if origin else node,
        traceback=secrets.scrub(carried.credentials.scrub(trace))[-_LONGEST:],
        members=[member.dump() for member in members],
    )
    return _with_contents(failure, error, args, carried, write)


def _masked_before(error: BaseException | None) -> Iterator[tuple[str, str]]:
    """A parent has not seen its child's sensitive values, and would show the child's text as it is."""
    for _ in range(100):
        if error is None:
            return
        if isinstance(error, RemoteTraceback) and error.masked:
            yield error.masked
        error = error.__cause__ or error.__context__


def _with_contents(failure: Failure, error: BaseException, args: Any, carried: Carried, write: Write) -> Failure:
    latest, first = _forms(args, write)
    if latest is None:  # One that cannot be stored must not take the others with it.
        latest = _forms([arg if _forms(arg, write)[0] else None for arg in args], write)[0]
    first = first or dumps([failure.text])
    held = {name: _forms(carried.value(item, name), write) for name, item in held_by(error).items()}
    properties = {name: _forms(carried.value(item, name), write)[0] for name, item in properties_of(error).items()}
    bases = [class_path(cls) for cls in type(error).__mro__[1:] if issubclass(cls, Exception) and cls is not Exception]
    more = {
        "args": latest != first and latest,
        "attributes": {name: forms[0] for name, forms in held.items() if forms[0] != forms[1]},
        "properties": {name: text for name, text in properties.items() if text},
        "bases": bases if type(error).__module__ != "builtins" else None,
        "body": _is_file(error) and write(carried.unread_body(error))[0],
    }
    return dataclasses.replace(
        failure,
        args=first,
        attributes={name: forms[1] for name, forms in held.items() if forms[1]},
        more={name: item for name, item in more.items() if item},
    )


def _is_file(error: BaseException) -> bool:
    return "fp" in vars(error) and "file" in vars(error)


def _forms(value: Any, write: Write) -> tuple[str | None, str | None]:
    try:
        latest, first = write(value)
    except WorkflowDataError:
        return None, None
    if len(latest) > 50 * _LONGEST:
        return None, None
    return latest, None if stand_ins.__name__ in latest else first


def _problem(problem: Any, write: Write) -> dict[str, Any]:
    """Without the input, which may be sensitive."""
    limits = {name: item for name, item in problem.get("ctx", {}).items() if _forms(item, write)[1]}
    return {name: problem[name] for name in ("type", "loc", "msg")} | ({"ctx": limits} if limits else {})


def _trace(error: BaseException) -> str:
    """From the flow's first frame on. With none, only an error that is not ours shows how the engine came to it."""
    shown = traceback.TracebackException.from_exception(error)
    frames = list(itertools.dropwhile(_is_ours, shown.stack))
    if frames or isinstance(error, OrchestratorError | ValidationError):
        shown.stack[:] = frames
    # A ValidationError's own text quotes the input in fragments, which masking would miss.
    return "".join(shown.stack.format() if isinstance(error, ValidationError) else shown.format())


def _passage(error: BaseException, node: str) -> str:
    """The lines of a parent that let a child's error through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_ours(frame)]
    return f"\nCalled from {node}:\n{''.join(traceback.format_list(frames))}" if frames and node else ""


def _is_ours(frame: traceback.FrameSummary) -> bool:
    return frame.filename.startswith(_ENGINE_FOLDERS)


def text_of(error: BaseException) -> str:
    return _whole_text(error)[:_LONGEST]


def _whole_text(error: BaseException) -> str:
    """With room past the limit, so that a credential is not cut in two before it is masked."""
    try:
        return str(error)[: 2 * _LONGEST]
    except Exception:
        return "(its text could not be read)"


def rebuild(failure: Failure, open_text: Read) -> Exception:
    error: Exception | None = None
    for cls, text in _candidates(failure):
        with contextlib.suppress(TypeError, ValueError, MissingCodeError):
            error = _instance(cls, dataclasses.replace(failure, text=text), open_text)
            break
    if error is None:
        error = NodeError(f"{failure.kind.partition(':')[2]}: {failure.text}")
    error.__cause__ = origin = RemoteTraceback(failure.node, failure.traceback)
    if MASK in failure.summary and failure.text and not failure.members:
        origin.masked = failure.text, failure.summary.partition(": ")[2]
    return error


def _candidates(failure: Failure) -> list[tuple[type[Exception], str]]:
    """A class that is not loaded, such as one that a client makes as it runs, is a `NodeError` and its nearest base."""
    cls, text = loaded_class(failure.kind), failure.text
    if cls is None:
        cls, text = NodeError, f"{failure.kind.partition(':')[2]}: {text}"
    elif not issubclass(cls, Exception):  # SystemExit and the like would stop the parent's worker.
        return []
    if cls is NodeError:
        for base in map(loaded_class, failure.more.get("bases", ())):
            if base and issubclass(base, Exception) and not issubclass(NodeError, base):
                with contextlib.suppress(TypeError):
                    return [(type("NodeError", (base, NodeError), {"__module__": NodeError.__module__}), text)]
    return [(cls, text)]


def _instance(cls: type[Exception], failure: Failure, open_text: Read) -> Exception:
    more = failure.more

    def opened(texts: dict[str, str]) -> dict[str, Any]:
        found = {}
        for name, text in texts.items():
            # Where the first release could read it, a missing class makes the whole error a NodeError.
            with contextlib.suppress(*(() if text is failure.attributes.get(name) else (MissingCodeError,))):
                found[name] = open_text(text)
        return found

    args = opened({"": more["args"]} if "args" in more else {}).get("") or open_text(failure.args)
    if cls is ValidationError:
        lines: Any = [
            {"type": PydanticCustomError(p["type"], p["msg"], p.get("ctx")), "loc": p["loc"], "input": ...}
            for p in args[1]
        ]
        return ValidationError.from_exception_data(args[0], lines, hide_input=True)
    attributes = opened(failure.attributes) | opened(more.get("attributes", {}))
    if issubclass(cls, NodeError) and not failure.kind.endswith(":NodeError") and not failure.members:
        args = [failure.text]

    def instance(of: Any) -> Any:
        error: Any
        if issubclass(cls, BaseExceptionGroup):
            error = ExceptionGroup.__new__(of, args[0], [rebuild(Failure.load(m), open_text) for m in failure.members])
        else:  # A constructor's arguments are unknown, and a record must not choose code to run.
            error = next(base for base in of.__mro__ if base.__module__ == "builtins").__new__(of)
            error.args = tuple(args)
        for name, value in attributes.items():
            if isinstance(getattr(of, name, None), property):
                vars(error)[name] = value
            elif name == "__notes__" or not name.startswith("__"):
                with contextlib.suppress(AttributeError):
                    object.__setattr__(error, name, value)
        if "body" in more:
            give_body(error, open_text(more["body"]))
        return error

    error: Exception = instance(cls)
    # Its text, or a property, may have come from something that stayed behind.
    members: dict[str, Any] = {
        name: property(lambda _, value=value: value)  # type: ignore[misc]
        for name, value in opened(more.get("properties", {})).items()
        if isinstance(getattr(cls, name, None), property) and not _is_same(read(error, name), value)
    }
    if not is_group(error) and text_of(error) != failure.text:
        members["__str__"] = lambda _: failure.text
    if members:
        names = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
        error = instance(type(cls.__name__, (cls,), members | names))
    return error


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, BaseException) and isinstance(other, BaseException):
        return text_of(one) == text_of(other)
    return type(one) is type(other) and bool(one == other)
