"""A response schema as the fields of a form, and the filled form as an answer."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from starlette.datastructures import FormData

from orchestrator.errors import InvalidAnswerError, WorkflowDataError
from orchestrator.values.references import Schema, resolved
from orchestrator.values.schema import conform
from orchestrator.values.sensitive import MASK
from orchestrator.web.parameters import parse_json
from orchestrator.web.rendering import label

Kind = Literal["choice", "choices", "number", "text", "paragraph", "date", "json"]

_DEEPEST = 3
_VERDICTS = {
    ("approve", "approved"): ("Approve", "Deny"),
    ("confirm", "confirmed"): ("Confirm", "Decline"),
    ("accept", "accepted"): ("Accept", "Reject"),
}
_DECIDED = {names: (names[1], no) for names, no in zip(_VERDICTS, ("denied", "declined", "rejected"), strict=True)}
_ASKED_AGAIN = "is sensitive, and was not kept. Enter it again"
_LIMITS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
_BLANK = object()


@dataclasses.dataclass
class Field:
    path: tuple[str, ...]
    label: str
    kind: Kind
    required: bool
    nullable: bool
    secret: bool
    hint: str
    options: dict[str, str]
    """The text of each choice, by its value as JSON."""
    prefilled: bool
    entered: list[str]
    error: str | None = None
    again: bool = False
    """A secret was entered, which no page may hold. It must be entered again, or given up."""

    @property
    def name(self) -> str:
        return ".".join(("answer", *self.path))


class AnswerForm:
    """`verdict` is a yes-or-no field such as `approve`, which is shown as the form's two buttons."""

    def __init__(self, schema: Schema | None) -> None:
        self._schema = schema
        self._all = list(_fields(schema or {}, schema or {}, (), required=True, secret=False))
        self.verdict = next(filter(_is_verdict, self._all), None)
        self.fields = [field for field in self._all if field is not self.verdict]
        self.error: str | None = None

    @property
    def buttons(self) -> tuple[str, str]:
        assert self.verdict
        return next(texts for names, texts in _VERDICTS.items() if self.verdict.path[0] in names)

    def read(self, posted: FormData, own: Mapping[str, list[str]] | None = None) -> Any:
        """Also keeps what was entered, to show it again. Raises InvalidAnswerError with every problem.

        `own` takes the place of what was posted, for any field but the verdict.
        """
        whole: dict[str, Any] = {}
        problems = {}
        for field in self._all:
            given = (
                own[field.name]
                if own and field.name in own and field is not self.verdict
                else posted.getlist(field.name)
            )
            texts = [text.replace("\r\n", "\n") for text in given if isinstance(text, str)]
            field.entered = [] if field.secret else texts
            owed = field.name in posted.getlist("again") and field.name not in posted.getlist("empty")
            field.again = owed or (field.secret and any(texts))
            if field.again and not any(texts):
                problems[".".join(field.path)] = _ASKED_AGAIN
            *parents, name = ("", *field.path)
            holder = whole
            for parent in parents:
                holder = holder.setdefault(parent, {})
            try:
                if (value := _value(field, texts)) is not _BLANK:
                    holder[name] = value
            except WorkflowDataError as error:
                problems.setdefault(".".join(field.path), str(error))
        try:
            conform(self._schema, whole.get(""))
        except InvalidAnswerError as error:
            problems = error.problems | problems
        if problems:
            raise InvalidAnswerError("The answer does not fit its schema.", problems)
        return whole[""]

    def fill(self, answer: Any) -> None:
        """With an earlier answer, in which secrets are masked."""
        for field in self.fields:
            value = answer
            for name in field.path:
                value = value.get(name) if isinstance(value, dict) else value
            masked = MASK in json.dumps(value)
            field.entered, field.again = [] if masked else _texts(field.kind, value), masked
        self.ask_for_secrets()

    def ask_for_secrets(self) -> None:
        for field in self.fields:
            if field.again and not field.error:
                field.error = f"{field.label} {_ASKED_AGAIN}."

    def blame(self, problems: Mapping[str, str]) -> None:
        """Put each problem beside its field, or else above the form."""
        for path, reason in problems.items():
            for field in self._all:
                own = ".".join(field.path)
                if not own or f"{path}.".startswith(f"{own}."):
                    inner = path.removeprefix(own).lstrip(".")
                    field.error = f"{field.label}{f' ({inner})' if inner else ''} {reason}."
                    break
            else:
                self.error = f"{path or 'The answer'} {reason}."


def verdict_of(answer: Any) -> str | None:
    """Such as "approved" or "denied", if the answer has a verdict."""
    for names, (yes, no) in _DECIDED.items():
        for name in names:
            if isinstance(answer, dict) and isinstance(answer.get(name), bool):
                return yes if answer[name] else no
    return None


def _is_verdict(field: Field) -> bool:
    named = len(field.path) == 1 and any(field.path[0] in names for names in _VERDICTS)
    return named and list(field.options) == ["true", "false"]


def _value(field: Field, texts: list[str]) -> Any:
    if field.kind != "choices" and not "".join(texts).strip():
        # Somebody who clears a default does not want it back.
        if not (field.required or (field.prefilled and texts)):
            return _BLANK
        if field.nullable:
            return None
        if field.required or field.kind not in ("text", "paragraph"):
            raise WorkflowDataError("is required")
        return ""
    try:
        if field.kind == "choices":
            return [parse_json(text) for text in texts]
        return parse_json(texts[0]) if field.kind in ("choice", "json") else texts[0]
    except WorkflowDataError:
        raise WorkflowDataError("must be valid JSON") from None


def _fields(root: Schema, given: object, path: tuple[str, ...], required: bool, secret: bool) -> Iterator[Field]:
    schema, nullable = resolved(root, given)
    secret = secret or schema.get("sensitive") is True or schema.get("format") == "password"
    if schema.get("properties") and (not path or (required and not nullable and len(path) < _DEEPEST)):
        for name, inner in schema["properties"].items():
            yield from _fields(root, inner, (*path, name), name in schema.get("required", ()), secret)
        return
    # A decimal is a number or its text, and only the first states the limits.
    forms = [form for form in schema.get("anyOf", ()) if isinstance(form, dict)]
    if [form.get("type") for form in forms[:2]] == ["number", "string"]:
        schema = next((form for form in forms if form.get("type") == "number"), {}) | schema
    kind, options = _kind(root, schema, path)
    limits = ", ".join(
        f"{words} {schema[rule]}".removesuffix(".0") for rule, words in _LIMITS.items() if rule in schema
    )
    example = "For example 2030-01-31T09:00:00Z" if schema.get("format") == "date-time" else ""
    hints = [schema.get("description"), limits.capitalize(), example, "As JSON" if kind == "json" else ""]
    default = [] if secret else _texts(kind, schema.get("default"))
    yield Field(
        path=path,
        label=_label(path, schema.get("title")),
        kind=kind,
        required=required,
        nullable=nullable,
        secret=secret and kind not in ("choice", "choices"),
        hint=" ".join(hint.rstrip(".") + "." for hint in hints if hint),
        options=options,
        prefilled=bool(default) and default != [""],
        entered=default,
    )


def _label(path: tuple[str, ...], title: str | None) -> str:
    if not path:
        return "Answer"
    # pydantic makes up a title from the name, with a capital for each word.
    own = title if title and title != path[-1].replace("_", " ").title() else label(path[-1])
    return ": ".join([*map(label, path[:-1]), own])


def _kind(root: Schema, schema: Schema, path: tuple[str, ...]) -> tuple[Kind, dict[str, str]]:
    kind = schema.get("type")
    if options := _options(schema):
        return "choice", options
    if kind == "array" and "enum" in (item := resolved(root, schema.get("items"))[0]):
        return "choices", _options(item)
    if kind in ("integer", "number"):
        return "number", {}
    if kind == "string" and schema.get("format") == "date":
        return "date", {}
    forms = [form.get("type") for form in schema.get("anyOf", ()) if isinstance(form, dict)]
    scalars = all(form in ("string", "integer", "number", "null") for form in forms)
    if kind == "string" or (kind is None and scalars and not {"oneOf", "allOf", "properties"} & schema.keys()):
        return "paragraph" if not path or schema.get("maxLength", 0) > 200 else "text", {}
    return "json", {}


def _options(schema: Schema) -> dict[str, str]:
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    if choices is None and schema.get("type") == "boolean":
        return {"true": "Yes", "false": "No"}
    return {json.dumps(choice): choice if isinstance(choice, str) else json.dumps(choice) for choice in choices or ()}


def _texts(kind: Kind, default: Any) -> list[str]:
    if default is None:
        return []
    if kind == "choices" and isinstance(default, list):
        return [json.dumps(item) for item in default]
    return [default if isinstance(default, str) and kind not in ("choice", "json") else json.dumps(default)]
