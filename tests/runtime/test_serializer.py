import dataclasses
import datetime
import sys
from typing import Generic, TypeVar

import pytest
from langchain_core.messages import AIMessage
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

from b4run.stores.serializer import Serializer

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
