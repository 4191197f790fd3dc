"""`ctx.state`."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ValidationError

from orchestrator.authoring.convert import adapter
from orchestrator.errors import StateSchemaError, WorkflowDataError
from orchestrator.replay.recorder import Recorder
from orchestrator.values.codec import Packed, pack, plain
from orchestrator.values.packer import Code
from orchestrator.values.sensitive import Secrets

_PREFIXES = ("app:", "user:", "temp:")


class State:
    """Plain keys belong to the session, `user:` to flow and user, `app:` to the flow and `temp:` to the run."""

    def __init__(
        self,
        recorder: Recorder,
        secrets: Secrets,
        schema: type[BaseModel] | None,
        unpack: Callable[[Packed], Any],
        code: Code,
    ) -> None:
        self._code = code
        self._recorder, self._secrets, self._schema, self._unpack = recorder, secrets, schema, unpack
        self._lent: dict[str, tuple[Any, str, str]] = {}
        """Objects that the node holds and may change in place: the stored text, and how the object packed then."""

    def __getitem__(self, key: str) -> Any:
        text = self._recorder.read(key)
        if text is None:
            raise KeyError(key)
        if key in self._lent and self._lent[key][1] == text:
            return self._lent[key][0]
        value = self._unpack(Packed(text))
        if key in self._secrets.names:
            self._secrets.remember(value)
        self._lend(key, value, text)
        return value

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(key, str) or not key.isprintable():
            raise WorkflowDataError(f"A state key must be printable text, not {key!r}")
        if self._schema and not key.startswith(_PREFIXES):
            _check(self._schema, key, value)
        text = self._pack(key, value)
        self._recorder.write(key, text)
        self._lend(key, value, text)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._recorder.write(key, None)
        self._lent.pop(key, None)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._recorder.read(key) is not None

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str, default: Any = None) -> Any:
        """As `get`, and the key is deleted."""
        value = self.get(key, default)
        if key in self:
            del self[key]
        return value

    def update(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        for key, value in {**(values or {}), **more}.items():
            self[key] = value

    def to_dict(self) -> dict[str, Any]:
        keys = self._recorder.keys()
        return {key: self[key] for key in keys if key.isprintable() and key in self}

    def __repr__(self) -> str:
        """As people are shown it, with sensitive values masked."""
        return f"State({plain(self._packed(self.to_dict(), 'The state', self._secrets), self._secrets.names)!r})"

    def _packed(self, value: Any, what: str, secrets: Secrets | None = None) -> Packed:
        return pack(value, what, secrets, code=self._code)

    def _pack(self, key: str, value: Any) -> str:
        return self._packed(value, f"The state key {key!r}", self._secrets).text

    def _lend(self, key: str, value: Any, text: str) -> None:
        if text[0] in "[{":
            self._lent[key] = (value, text, self._packed(value, f"The state key {key!r}").text)
        else:
            self._lent.pop(key, None)

    def _save_changes_(self) -> None:
        for key, (value, _, before) in list(self._lent.items()):
            if self._packed(value, f"The state key {key!r}").text != before:
                self[key] = value


def _check(schema: type[BaseModel], key: str, value: Any) -> None:
    field = schema.model_fields.get(key)
    if field is None:
        declared = ", ".join(schema.model_fields)
        raise StateSchemaError(f"{schema.__name__} does not declare the state key {key!r}. It has: {declared}.")
    reader = adapter(Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation)
    try:
        if reader:  # A dict may stand for a model, but text may not stand for a number.
            reader.validate_python(value, strict=not isinstance(value, dict | list))
    except ValidationError as error:
        raise StateSchemaError(f"The state key {key!r} breaks {schema.__name__}: {error.errors()[0]['msg']}") from None
