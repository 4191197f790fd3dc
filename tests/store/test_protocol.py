"""Lua and Python agree on the records, the commands, the statuses and the keys."""

import dataclasses
import re
import typing

import pytest

from orchestrator.store import scripts
from orchestrator.store.protocol import commands, keys, records, statuses
from tests.support.cluster import ROOT

LUA = ROOT / "orchestrator/store/lua"
LIBS = {file.stem: file.read_text() for file in (LUA / "lib").glob("*.lua")}
FILES = {file.stem: file.read_text() for file in (LUA / "commands").glob("*.lua")}
DECLARED = [cls for cls in vars(commands).values() if isinstance(cls, type) and issubclass(cls, commands.Command)]
COMMANDS = [cls for cls in DECLARED if not cls.__subclasses__()]

AT_HAND = {"id", "run"}
VARIABLES = {
    "x parent child link root risen following taken": {*records.ExecutionRecord.__annotations__, *AT_HAND},
    "undo_root undoer step earlier": {*records.ExecutionRecord.__annotations__, *AT_HAND},
    "run existing": {*records.RunRecord.__annotations__, "key", "hash", "records", "stored", "unsaved"},
    "q": {*records.RequestRecord.__annotations__, *AT_HAND},
    "question": set(commands.Question.__annotations__),
    "about": set(records.WorkerRecord.__annotations__),
    "signal": set(records.SignalRecord.__annotations__),
    "schedule": set(records.ScheduleRecord.__annotations__),
    "firing": set(commands.Firing.__annotations__),
    "config": set(records.Config.__annotations__),
    "turn": set(commands.Turn.__annotations__),
    "order": set(commands.Order.__annotations__),
    "known": set(commands.Known.__annotations__),
}
"""The scripts give each kind of record these names."""


def code(text):
    return re.sub(r"'[^'\n]*'|--.*", lambda found: "''" if found[0][0] == "'" else "", text)


def fields_used(text, variable):
    counted = re.findall(rf"\badd\((?:\w+\.)?{variable}, '(\w+)'", text)
    return {*re.findall(rf"\b{variable}\.(\w+)", code(text)), *counted}


def defined(text):
    found = re.findall(r"^local (?:function (\w+)|([\w, ]+?)(?: =|$))", code(text), re.MULTILINE)
    return {name for function, variables in found for name in (function or variables).split(", ")}


def test_each_command_has_its_script():
    assert {scripts.file_name(command.__name__) for command in COMMANDS} == FILES.keys()


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.__name__)
def test_a_script_reads_the_arguments_that_are_declared(command):
    declared = {field.name for field in dataclasses.fields(command)}
    assert fields_used(FILES[scripts.file_name(command.__name__)], "args") <= declared
    assert declared <= fields_used(scripts.script(command.__name__, None)[0], "args")


@pytest.mark.parametrize("variables", VARIABLES)
def test_the_scripts_use_only_declared_fields(variables):
    for name, text in (LIBS | FILES).items():
        for variable in variables.split():
            assert fields_used(text, variable) <= VARIABLES[variables], (name, variable)


@pytest.mark.parametrize("record", [cls for cls in vars(records).values() if typing.is_typeddict(cls)])
def test_no_declared_field_is_unused(record):
    sources = [file for file in (ROOT / "orchestrator").rglob("*.py") if file.parent.name != "protocol"]
    quoted = {word for file in sources for word in re.findall(r'"(\w+)"', file.read_text())}
    in_lua = set(re.findall(r"\w+", re.sub("--.*", "", " ".join([*LIBS.values(), *FILES.values()]))))
    assert record.__annotations__.keys() <= quoted | in_lua | {statuses.WAITING}


@pytest.mark.parametrize("text", [*LIBS.values(), *FILES.values()], ids=[*LIBS, *FILES])
def test_a_script_includes_what_it_uses_and_nothing_else(text):
    own = set(re.findall(r"\w+", " ".join(re.findall(r"(?:local|for) ([\w, ]+)|$^", code(text)))))
    own |= set(re.findall(r"\w+", " ".join(re.findall(r"function [\w.]*\((.*?)\)", code(text)))))
    used = set(re.findall(r"(?<![\w.:])[A-Za-z_]\w*\b(?! =[^=])", code(text))) - own
    needed = {name for name, lib in LIBS.items() if lib is not text and name != "base" and used & defined(lib)}
    assert set(" ".join(scripts.INCLUDE.findall(text)).split()) == needed


def test_the_statuses_that_scripts_set_are_in_the_table():
    text = " ".join([*LIBS.values(), *FILES.values()])
    named = re.findall(
        r"(?:set_status|close|finish)\(\w+, '(\w+)'|\b(?:x|parent|child|root)\.status [=~]= '(\w+)'", text
    )
    assert {a or b for a, b in named} <= statuses.STATUSES.keys()
    assert {move for status in statuses.STATUSES.values() for move in status.moves.split()} < statuses.STATUSES.keys()


def test_the_docs_draw_the_table_of_statuses():
    rows = [f"| `{name}` | {s.meaning} | {s.moves.replace(' ', ', ')} |" for name, s in statuses.STATUSES.items()]
    assert "\n".join(rows) in (ROOT / "docs/architecture.md").read_text()


def test_namespaces_share_no_key_and_the_default_is_as_released():
    default, shop = vars(keys.Keys()), vars(keys.Keys("shop"))
    assert (default["config"], default["run"]) == ("orchestrator:config", "orchestrator:1:run:")
    assert all("{shop}" in key for key in shop.values()) and not {*default.values()} & {*shop.values()}


def test_no_key_is_declared_twice():
    text = (ROOT / "orchestrator/store/protocol/keys.py").read_text()
    assert len(re.findall(r"self\.\w+ = ", text)) == len(set(vars(keys.Keys()).values()))
