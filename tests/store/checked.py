"""A store that holds all that passes through it to the declared protocol."""

import dataclasses
import functools
import json
import types
import typing

from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands, records

hints = functools.cache(typing.get_type_hints)


def fits(kind, value):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing.is_typeddict(kind):
        return isinstance(value, dict) and all(k in hints(kind) and fits(hints(kind)[k], v) for k, v in value.items())
    if origin in (types.UnionType, typing.Union):
        return any(fits(option, value) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(fits(arguments[1], item) for item in value.values())
    if origin in (list, tuple):  # Lua writes an empty list as an empty object.
        return value == {} or (isinstance(value, list | tuple) and all(fits(arguments[0], item) for item in value))
    return kind is typing.Any or isinstance(value, int | float if kind is float else kind)


@functools.cache
def reply_type(command):
    bases = (base for cls in command.__mro__ for base in getattr(cls, "__orig_bases__", ()))
    return next(typing.get_args(base)[0] for base in bases if typing.get_origin(base) is commands.Command)


class CheckedStore(Store):
    def call(self, command, *more):
        for name, value in ((field.name, getattr(command, field.name)) for field in dataclasses.fields(command)):
            assert fits(hints(type(command))[name], value), (type(command), name, value)
        reply, strings = super().call(command, *more)
        assert fits(reply_type(type(command)), reply), (type(command), reply)
        return reply, strings


def assert_records_fit(store, key):
    kinds = {"r": records.RunRecord, "x": records.ExecutionRecord, "q": records.RequestRecord}
    for field, text in store.redis.hgetall(store.keys.run + key).items():
        assert field[0] not in kinds or fits(kinds[field[0]], json.loads(text)), (field, text)
