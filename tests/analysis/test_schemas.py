"""Cases that the generator does not write. Static ones must equal pydantic's exactly, order included."""

import sys
import textwrap

import pytest
from pydantic import BaseModel, create_model

from b4run.contract.schemas import normalize

from .generator import PRELUDE
from .support import analyze, codes, importable, pydantic_schema, schema_of

STATIC = {
    "instance_default": """
        class Options(BaseModel):
            size: int = Field(10, ge=1)
            mode: Literal["a", "b"] = "a"
            tags: list[str] = Field(default_factory=list)
            note: str | None = None
        def t(options: Options = Options(size=3)): ...
    """,
    "mutual_recursion": """
        class A(BaseModel):
            b: Optional["Z"] = None
        class Z(BaseModel):
            a: list[A]
        def t(a: A, b: Z): ...
    """,
    "recursive_generic": """
        class Tree(BaseModel, Generic[T]):
            value: T
            children: list["Tree[T]"] = []
            spare: pydantic.conlist(T, max_length=2)
        def t(tree: Tree[int]): ...
    """,
    "recursive_tagged_union": """
        class Leaf(BaseModel):
            op: Literal["leaf"]
        class Both(BaseModel):
            op: Literal["and", "or"]
            parts: list[Annotated[Union[Leaf, "Both"], Field(discriminator="op")]]
        Query = Annotated[Leaf | Both, pydantic.Discriminator("op")]
        def t(other: Query, query: Leaf | Both = Field(discriminator="op")): ...
    """,
    "nested_classes": """
        class Order(BaseModel):
            class Status(enum.StrEnum):
                NEW = enum.auto()
                def label(self): return self.name
            MOST: ClassVar[int] = 5
            status: Status = Status.NEW
            count: int = Field(le=MOST)
            @pydantic.computed_field
            @property
            def double(self) -> int: return 2
            @pydantic.model_validator(mode="after")
            def check(self): return self
        def t(order: Order, status: Order.Status, most: int = Order.MOST): ...
    """,
    "mixins_and_aliases": """
        class Printable:
            def show(self): ...
        class User(Printable, BaseModel):
            model_config = {"alias_generator": pydantic.AliasGenerator(validation_alias=to_camel)}
            first_name: str = Field(validation_alias=pydantic.AliasChoices("first", "given"))
            last_name: str
            _secret: int = pydantic.PrivateAttr(default=1)
        def t(user: User): ...
    """,
    "dataclass_forms": """
        @dataclass(frozen=True, slots=True)
        class Job:
            name: str
            _: dataclasses.KW_ONLY
            seed: dataclasses.InitVar[int]
            made: int = field(init=False)
            tags: list[str] = field(default_factory=list, metadata={"help": "x"})
        def t(job: Job): ...
    """,
    "aliases": """
        Pair = tuple[T, T]
        Mode = Literal["a", "b"]
        MODES = ("x", "y")
        def t(a: Pair[int], b: Literal[Mode, "c"], c: Literal[MODES], d: Mode = typing.get_args(Mode)[0]): ...
    """,
    "legacy_field": """
        class Old(BaseModel):
            tags: list[str] = Field(..., min_items=1, example=["a"])
            @pydantic.validator("tags")
            def check(cls, value): return value
        def t(old: Old, day: dt.date = Field(gt=dt.date.today()), n: float = Field(le=float("inf"))): ...
    """,
    "same_name_as_type": """
        class Event(BaseModel):
            type: str = "a"
            date: dt.date | None = None
        def t(event: Event, list: list[int], n: Annotated[int, pydantic.Strict()] = 1): ...
    """,
}

if sys.version_info >= (3, 12):
    STATIC["type_parameters"] = """
        type Json = int | list[Json]
        type Both[U] = tuple[U, U]
        class Box[U: int](BaseModel):
            held: U
        def t[V: (int, str)](a: Json, b: Both[str], c: Box, d: Box[bool], e: V, f: str = f"{"a"!r:>5}"): ...
    """

DEFERRED = {
    "hook": "class M(BaseModel):\n    @classmethod\n    def __get_pydantic_json_schema__(cls, a, b): ...",
    "subclass_hook": "class A(BaseModel):\n    def __init_subclass__(cls): ...\nclass M(A): ...",
    "decorator": "def edit(cls): ...\n@edit\nclass M(BaseModel): ...",
    "handed_over": "class M(TypedDict): ...\nconfigure(M)",
    "metaclass": "class Meta(type): ...\nclass M(BaseModel, metaclass=Meta): ...",
    "config": "class M(BaseModel):\n    model_config = ConfigDict(json_schema_mode_override='serialization')",
    "extra_function": "class M(BaseModel, json_schema_extra=lambda s: s.clear()): ...",
    "edited": "class M(BaseModel):\n    a: int\nM.model_fields['a'].default = 1",
    "conditional_field": "class M(BaseModel):\n    if LIMIT:\n        a: int",
    "metadata": "M = Annotated[int, pydantic.WithJsonSchema({})]",
    "flag": "class M(enum.Flag):\n    A = 1",
    "version_1": "from pydantic.v1 import BaseModel\nclass M(BaseModel): ...",
    "implicit_recursion": "M = Union[int, list['M']]",
    "endless_generic": "class G(BaseModel, Generic[T]):\n    a: 'G[list[T]]'\nM = G[int]",
    "doubling": "A0 = int\n" + "".join(f"A{n + 1} = tuple[A{n}, A{n}]\n" for n in range(28)) + "M = A28",
    "long_chain": "M = int\n" + "M = list[M]\n" * 500,
    "long_ancestry": "class M(BaseModel): ...\n" + "class M(M): ...\n" * 500,
    "deep_models": "M = int\n" + "class N(BaseModel):\n    a: M\nM = N\n" * 500,
}


@pytest.mark.parametrize("case", STATIC)
def test_static(make_app, case):
    app = make_app({"src/t.py": PRELUDE + textwrap.dedent(STATIC[case])})
    report = analyze(app, "tool", "src/t.py")
    assert report.diagnostics == ()
    with importable(app.root):
        assert schema_of(report) == pydantic_schema("t", "t")


@pytest.mark.parametrize("case", DEFERRED)
def test_deferred(tool, case):
    report = tool(f"{PRELUDE}{DEFERRED[case]}\ndef t(x: M): ...")
    assert (codes(report), report.value.parameters.deferred) == (["DEFERRED"], True)


def test_normalize_drops_keywords_but_not_data():
    data = {"title": "kept", "$ref": "#/$defs/A"}
    schema = {
        "$ref": "#/$defs/A",
        "$defs": {
            "A": {"title": "A", "properties": {"title": {"$ref": "#/$defs/B", "default": data}}},
            "B": {"oneOf": [{"title": "C"}], "discriminator": {"propertyName": "k", "mapping": {}}},
        },
    }
    inlined = {"default": data, "discriminator": {"propertyName": "k"}, "oneOf": [{}]}
    assert normalize(schema) == {"properties": {"title": inlined}}


def test_normalize_opens_a_recursive_top_level():
    class Node(BaseModel):
        children: list["Node"]

    schema = normalize(Node.model_json_schema())
    assert schema["type"] == "object"
    assert schema["properties"] == schema["$defs"]["Node"]["properties"]


def test_normalize_keeps_references_rather_than_exploding():
    model = int
    for level in range(16):
        model = create_model(f"Level{level}", left=model, right=model)
    assert len(normalize(model.model_json_schema())["$defs"]) == 15
