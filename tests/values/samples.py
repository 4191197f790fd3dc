"""Values of every kind that pydantic, dataclasses, datetime and typing can express. The release imports this too."""

import collections
import dataclasses
import datetime as dt
import enum
import fractions
import functools
import ipaddress
import pathlib
import random
import uuid
from decimal import Decimal
from typing import Annotated, Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import pydantic
import pytz
from dateutil import tz
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PlainSerializer,
    PrivateAttr,
    RootModel,
    SecretStr,
    computed_field,
    field_serializer,
    model_serializer,
)

T = TypeVar("T")


class Receipt(NamedTuple):
    order: Any
    cents: Any = 0


Point = collections.namedtuple("Point", "x y")


class Box(BaseModel, Generic[T]):
    content: T


class Claim(BaseModel):
    refund_cents: int | None = Field(default=None, alias="refundCents")


class Routed(BaseModel):
    city: str = Field(default="", validation_alias=AliasPath("address", "cities", 0))
    code: str = Field(default="", validation_alias=AliasChoices("zip", "postcode"), serialization_alias="ZIP")


class Crossed(BaseModel):
    one: int = Field(default=0, validation_alias="two")
    other: int = Field(default=0, validation_alias="one")


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    cents: int = Field(default=0, alias="Cents")


class Private(BaseModel):
    cents: int = 0
    _note: Any = None
    _seen: list = PrivateAttr(default_factory=list)


class Taxed(BaseModel):
    lines: list[int]

    def model_post_init(self, _):
        self.lines.append(sum(self.lines) // 5)


class Invoice(BaseModel):
    cents: int
    code: str = "ab"
    margin: int = Field(default=40, exclude=True)
    due: Annotated[dt.date, PlainSerializer(lambda day: f"{day:%d.%m.%Y}", when_used="json")] = dt.date(2026, 1, 2)
    wait: dt.timedelta = dt.timedelta(seconds=90)

    @computed_field
    @property
    def double(self) -> int:
        return self.cents * 2

    @field_serializer("code")
    def in_capitals(self, code):
        return code.upper()


class Money(BaseModel):
    cents: int

    @model_serializer
    def as_text(self):
        return f"{self.cents / 100:.2f} EUR"


class Site(BaseModel):
    link: HttpUrl
    home: pathlib.PurePosixPath
    address: ipaddress.IPv4Address
    recent: collections.deque[int]


class Paid(BaseModel):
    receipt: Receipt


@dataclasses.dataclass
class Price:
    cents: int
    rate: dataclasses.InitVar[int] = 5

    def __post_init__(self, rate):
        self.tax = self.cents // rate
        self.cents += self.tax

    @functools.cached_property
    def label(self):
        return f"{self.cents}"


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    left: Any
    right: Any = None


class Marked(Pair):
    __slots__ = ("mark",)


@dataclasses.dataclass
class Later:
    total: int = dataclasses.field(init=False)


@pydantic.dataclasses.dataclass
class Line:
    cents: int
    cost: int = Field(default=1, exclude=True)

    @computed_field
    @property
    def tax(self) -> int:
        return self.cents // 5


class Cart(dict):
    pass


class Colour(enum.StrEnum):
    RED = "red"


class Rights(enum.IntFlag):
    READ = 1
    WRITE = 2


class Summer(dt.tzinfo):
    def utcoffset(self, moment):
        return moment and dt.timedelta(hours=1 + (4 <= moment.month <= 10))

    def dst(self, moment):
        return None

    def tzname(self, moment):
        return None


class Text(str):
    pass


def having(value, **attributes):
    for name, item in attributes.items():
        object.__setattr__(value, name, item) if dataclasses.is_dataclass(value) else setattr(value, name, item)
    return value


ZONES = [
    None, dt.UTC, dt.timezone(dt.timedelta(hours=-3, seconds=7)), dt.timezone(dt.timedelta(hours=1), "CET"),
    ZoneInfo("Europe/Berlin"), tz.gettz("Europe/Berlin"), tz.gettz("America/New_York"), tz.UTC, tz.tzoffset(None, 3600),
    tz.tzoffset("BRT", -10800), tz.tzstr("EST5EDT,M3.2.0,M11.1.0"), pytz.utc, pytz.timezone("Europe/Berlin"),
]  # fmt: skip
WALLS = [
    dt.datetime(2026, 1, 10, 9),
    dt.datetime(2026, 3, 29, 2, 30),
    dt.datetime(2026, 10, 25, 2, 30),
    dt.datetime.max,
]
TIMES = [
    *(wall.replace(tzinfo=zone, fold=fold) for wall in WALLS for zone in ZONES for fold in (0, 1)),
    *(dt.time(9, 30, tzinfo=zone, fold=fold) for zone in ZONES for fold in (0, 1)),
    pytz.timezone("Europe/Berlin").localize(dt.datetime(2026, 7, 1)),
]
STORABLE = [
    None, True, -(10**30), 0.1, -0.0, float("inf"), "", "\ud800", b"\xff", Decimal("1.10"), uuid.UUID(int=7),
    dt.date(2026, 1, 2), dt.timedelta(-1, 2, 3), SecretStr("hush"), {1, 2}, frozenset("a"), {"$": 1}, {"a": 1, "+": 2},
    Colour.RED, Rights.READ | Rights.WRITE, Receipt("A", 5), Point(1, 2), Paid(receipt=Receipt("A", 5)),
    Paid(receipt=Receipt("A", Decimal(5))), Box[int](content=1), Box[list[Claim] | None](content=None),
    RootModel[list[int]]([1]), Claim(refundCents=500), Claim(), Routed(address={"cities": ["Ulm"]}, zip="89073"),
    Crossed(two=1, one=2), Open(Cents=1, more=[2]), Open(Cents=1, cents=2), Private(),
    having(Private(), _note=Decimal(1), _seen=[1]), Taxed(lines=[100]), Invoice(cents=5), Money(cents=5),
    Site(link="https://example.com/", home="a/b", address="127.0.0.1", recent=[1]), Price(1000), Price(1000, 10),
    having(Marked(1), mark="x"), Later(), having(Later(), total=3), Line(50), Cart(a=1), collections.Counter("aab"),
    collections.OrderedDict(b=1, a=2), collections.defaultdict(list, a=[1]), collections.Counter({1: 2}),
]  # fmt: skip
UNSTORABLE = [
    10**5000, pathlib.Path("a"), 1j, range(3), bytearray(1), fractions.Fraction(1, 3), collections.deque(), print,
    Text("a"), Pair, collections.namedtuple("Row", "a")(1), dt.datetime(2026, 1, 1, tzinfo=Summer()), iter([]),
]  # fmt: skip
_HOLDERS = [
    lambda a, b: [a, b], lambda a, b: (a, b), lambda a, b: {"b": a, "a": b}, lambda a, b: {(1, 2): a, None: b}, Pair,
    Receipt, lambda a, b: Box(content=[a, b]), lambda a, b: Open(first=a, second=b),
    lambda a, b: collections.OrderedDict(z=a, y=b),
]  # fmt: skip


def mixed(count, *groups):
    """Every value of the groups, then `count` that are nested at random: the same ones each time."""
    chance = random.Random(14)

    def make(depth):
        if depth == 0 or chance.random() < 0.3:
            return chance.choice(chance.choice(groups))
        return chance.choice(_HOLDERS)(make(depth - 1), make(depth - 1))

    return [*(value for group in groups for value in group), *(make(3) for _ in range(count))]


def described(value):
    """All that code can observe of a value, with its types."""
    cls = type(value)
    if isinstance(value, dt.datetime):
        later = value.replace(year=2026, month=7, day=9)
        return cls, value.isoformat(), value.fold, value.tzname(), later.utcoffset()
    if isinstance(value, dt.time):
        return cls, value.fold, dt.datetime.combine(dt.date(2026, 7, 9), value).isoformat()
    if isinstance(value, BaseModel):
        held = [vars(value), value.model_extra, value.__pydantic_private__]
        return cls.__pydantic_generic_metadata__["origin"] or cls, value.model_fields_set, described(held)
    if dataclasses.is_dataclass(value):
        return cls, described(object.__getstate__(value))
    if isinstance(value, dict):
        return cls, getattr(value, "default_factory", None), [described(pair) for pair in value.items()]
    if isinstance(value, list | tuple):
        return cls, [described(item) for item in value]
    return cls, value if isinstance(value, set | frozenset | SecretStr) else repr(value)
