import copy
import dataclasses
import datetime
import enum
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import pytest
from dateutil import tz
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Interrupt, Send
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    RootModel,
    SecretStr,
    create_model,
    field_validator,
)
from pydantic.alias_generators import to_camel

from b4run.memory import Source
from b4run.stores.classes import _modules_with
from b4run.stores.serializer import Serializer
from b4run.support.jsonable import jsonable

T = TypeVar("T")


class Prefs(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")
    page_size: int = 10
    token: str = Field("", exclude=True)
    span: tuple[int, int] = (0, 1)
    site: HttpUrl | None = None
    key: SecretStr | None = None


class Price(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def from_euros(cls, value):
        return value * 100


class Page(BaseModel, Generic[T]):
    items: list[T]


class Tags(RootModel[frozenset[str]]): ...


@dataclasses.dataclass(frozen=True, slots=True)
class Basket:
    price: Price
    day: datetime.date = dataclasses.field(init=False, default=datetime.date(2030, 1, 2))


VALUES = [
    Prefs(pageSize=50, token="t", span=(2, 3), site="https://shop.test/", key="abc", other=[1]),
    {"deep": [Price(cents=2), Basket(Price(cents=3))], "by_pair": {(1, 2): {3}}},
    Page[Price](items=[{"cents": 1}]),
    Tags(frozenset("ab")),
    {"huge": -(2**70), "\0b4": ["int", "zz"], "inner": {"\0b4": "x"}},
    AIMessage("", tool_calls=[{"id": "1", "name": "n", "args": {"huge": 2**70}}]),
    Send("node", {"price": Price(cents=1), "huge": 2**70}),
    Interrupt({"huge": 2**70}, "id"),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_as_it_was(value):
    assert Serializer().loads_typed(Serializer().dumps_typed(value)) == value


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"cents": int, "note": (str, "new")}, {"cents": 200, "note": "new"}),
        ({}, {}),
        ({"needed": int}, None),
    ],
)
def test_a_class_that_has_changed_since(monkeypatch, fields, expected):
    stored = Serializer().dumps_typed(Price(cents=2))
    monkeypatch.setattr(sys.modules[__name__], "Price", create_model("Price", **fields))
    loaded = Serializer().loads_typed(stored)
    assert loaded == {"cents": 200} if expected is None else loaded.model_dump() == expected


def again(value):
    return Serializer().loads_typed(Serializer().dumps_typed(value))


class Pair(NamedTuple):
    left: object
    right: object = None


class Box(BaseModel):
    held: object

    class Lid(enum.Enum):
        OPEN = 1


NEW_YORK = ZoneInfo("America/New_York")
EXACT = [
    datetime.datetime(2027, 11, 7, 1, 30, tzinfo=NEW_YORK, fold=1),
    datetime.datetime(2027, 3, 14, 2, 30, tzinfo=NEW_YORK),
    datetime.datetime(2027, 11, 7, 1, 30, 0, 5, fold=1),
    datetime.datetime(2027, 1, 1, tzinfo=datetime.UTC),
    datetime.datetime(2027, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=1), "CET")),
    datetime.time(1, 30, tzinfo=NEW_YORK, fold=1),
    datetime.datetime(2027, 11, 7, 1, 30, tzinfo=tz.gettz("America/New_York"), fold=1),
    OrderedDict(b=1, a=2),
    Counter("aab"),
    defaultdict(list, a=[1]),
    deque([(1, 2)], maxlen=3),
    bytearray(b"a"),
    Box.Lid.OPEN,
    Pair((1, 2), Price(cents=1)),
]
HOLDERS = [
    lambda value: value,
    lambda value: {"a": [(value,)]},
    lambda value: Box(held=value),
    Pair,
    lambda value: deque([value]),
    lambda value: ToolMessage("", tool_call_id="1", artifact={"a": value}),
    lambda value: ToolMessage("", tool_call_id="1", artifact=[value, HttpUrl("https://shop.test/")]),
    lambda value: Interrupt({"a": value}, "id"),
    lambda value: Send("node", value),
]


@pytest.mark.parametrize("value", EXACT, ids=repr)
def test_what_equality_overlooks_is_kept_at_any_depth(value):
    for hold in HOLDERS:
        held = hold(value)
        assert repr(again(held)) == repr(held)


class Session(BaseModel):
    _token: str = ""


def test_a_private_attribute_stays_out_of_the_database():
    session = Session()
    session._token = "a customer's token"
    assert b"customer" not in Serializer().dumps_typed(session)[1]


def test_a_stored_zone_of_dateutil_opens():
    stored = b"\x81\xa3\x00b4\x95\xa8datetime\xb92027-07-01T00:00:00+02:00\x00\xb5dateutil Europe/Paris\xc0"
    summer = Serializer().loads_typed(("b4+msgpack", stored))
    assert summer.replace(month=12).isoformat() == "2027-12-01T00:00:00+01:00"


def test_a_zone_whose_library_is_gone_keeps_its_offset(monkeypatch):
    stored = Serializer().dumps_typed(datetime.datetime(2027, 7, 1, tzinfo=tz.gettz("Europe/Paris")))
    monkeypatch.setitem(sys.modules, "dateutil.tz", None)
    assert Serializer().loads_typed(stored).isoformat() == "2027-07-01T00:00:00+02:00"


SHOP = """
import dataclasses, enum, typing, pydantic

class Size(enum.Enum):
    SMALL = "small"

class Rank(enum.IntEnum):
    FIRST = 1

class Spot(typing.NamedTuple):
    row: int

@dataclasses.dataclass
class Ware:
    cents: int

class Order(pydantic.BaseModel):
    size: Size

def values():
    return [Size.SMALL, Rank.FIRST, Spot(1), Ware(250), Order(size="small")]
"""
UNRELATED = "import dataclasses\n@dataclasses.dataclass\nclass Ware:\n    name: str = ''\n"


@pytest.fixture
def deploy():
    """Replaces the app's modules, and gives the first."""
    with pytest.MonkeyPatch.context() as patch:

        def deploy(sources):
            patch.undo()
            _modules_with.cache_clear()
            for name, source in sources.items():
                module = types.ModuleType(name)
                module.__file__ = f"/bundle/{name}.py"
                patch.setitem(sys.modules, name, module)
                exec(source, vars(module))
            return sys.modules[next(iter(sources))]

        yield deploy


# The release stored enums and named tuples, and whatever was in an interrupt, in LangGraph's own forms.
@pytest.mark.parametrize("writer", [Serializer, JsonPlusSerializer])
@pytest.mark.parametrize(
    "later",
    [
        {"app._group_shop.cart.index": SHOP, "app.other.index": SHOP},
        {"app.trolley.index": SHOP, "app.other.index": UNRELATED},
        {"app.cart.wares": SHOP, "app.cart": "", "app.cart.index": "", "app.other.index": SHOP},
        {"lib.wares": SHOP, "app.cart": "", "app.cart.index": ""},
    ],
    ids=["group", "rename", "beside", "library"],
)
def test_a_class_that_has_moved(deploy, writer, later):
    stored = writer().dumps_typed(Interrupt(deploy({"app.cart.index": SHOP}).values(), "id"))
    expected, loaded = deploy(later).values(), Serializer().loads_typed(stored).value
    assert loaded == expected and [*map(type, loaded)] == [*map(type, expected)]


@pytest.mark.parametrize("writer", [Serializer, JsonPlusSerializer])
def test_a_class_of_the_runtime_that_has_moved(deploy, writer):
    namesake = "import typing\nclass Source(typing.NamedTuple):\n    type: str\n    id: str\n"
    stored = writer().dumps_typed(deploy({"b4run.memory.records": namesake}).Source("run", "r"))
    deploy({"app.a.index": namesake})
    assert type(Serializer().loads_typed(stored)) is Source


@pytest.mark.parametrize("writer", [Serializer, JsonPlusSerializer])
@pytest.mark.parametrize(
    "later",
    [
        {"app.other.index": UNRELATED},
        {"app.one.index": SHOP, "app.two.index": SHOP},
        {"app.cart": "", "app.cart.index": "", "app.other.index": SHOP},
    ],
    ids=["gone", "ambiguous", "another route's"],
)
def test_what_cannot_be_rebuilt_is_stored_again_whole(deploy, writer, later):
    stored = writer().dumps_typed(deploy({"app.cart.index": SHOP}).values())
    deploy(later)
    loaded = Serializer().loads_typed(stored)
    assert loaded == jsonable(loaded) == ["small", 1, {"row": 1}, {"cents": 250}, {"size": "small"}]
    stored = Serializer().dumps_typed(copy.deepcopy(loaded))
    expected, loaded = deploy({"app.cart.index": SHOP}).values(), Serializer().loads_typed(stored)
    assert loaded == expected and [*map(type, loaded)] == [*map(type, expected)]
