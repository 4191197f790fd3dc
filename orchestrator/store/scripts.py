"""Put a command's script together: the protocol's constants, the parts of lua/lib that it includes, and itself."""

import functools
import hashlib
import json
import re
from importlib import resources

from orchestrator.store import repeats, replicas
from orchestrator.store.protocol import commands, keys, limiting, statuses

INCLUDE = re.compile(r"^--include (.*)$", re.MULTILINE)
_ONCE = """--include receipts
return once(function()
{body}
end)
"""
_AWAITED = """--include replicas
local result = (function()
{body}
end)()
return (args.replicas or config.replicas) and {condition} and with_replicas(result) or result
"""


def file_name(command: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", command).lower()


def _read(folder: str, name: str) -> str:
    return (resources.files(__package__) / "lua" / folder / f"{name}.lua").read_text("utf-8")


def _with_includes(text: str, parts: dict[str, str]) -> dict[str, str]:
    for name in " ".join(INCLUDE.findall(text)).split():
        if name not in parts:
            part = _read("lib", name)
            _with_includes(part, parts)[name] = part
    return parts


@functools.cache
def script(command: str, namespace: str | None) -> tuple[str, str]:
    """Its source and SHA. `K.name` and `P.NAME` become literals, so that a call does not pay to build them."""
    flags, _, body = _read("commands", file_name(command)).partition("\n")
    if repeats.is_change(getattr(commands, command)):
        body = _ONCE.format(body=body)
    if condition := replicas.awaited_when(getattr(commands, command)):
        body = _AWAITED.format(body=body, condition=condition)
    constants = {
        "K": vars(keys.Keys(namespace)),
        "P": vars(keys) | vars(limiting) | vars(statuses) | {
            "KINDS": {name: status.kind for name, status in statuses.STATUSES.items()},
            "MOVES": {name: f" {status.moves} " for name, status in statuses.STATUSES.items()},
        },
    }  # fmt: skip
    text = "\n".join([flags, *_with_includes(body, {"base": _read("lib", "base")}).values(), body])
    source = re.sub(r"\b([KP])\.(\w+)", lambda found: _literal(constants[found[1]][found[2]]), text)
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


@functools.cache
def only_reads(command: str) -> bool:
    return "no-writes" in _read("commands", file_name(command)).partition("\n")[0]


def _literal(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_literal(item)}" for name, item in value.items()) + "}"
    return json.dumps(value)
