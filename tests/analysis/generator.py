"""Random apps: two modules of types, and tools that use them."""

import random
import sys

PRELUDE = """\
import collections, collections.abc as abc, dataclasses, datetime as dt, enum, ipaddress, operator, re, typing
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, ClassVar, Dict, Generic, List, Literal, NamedTuple, NewType, Optional
from typing import Self, Tuple, TypeAlias, TypeVar, Union
from uuid import UUID
from zoneinfo import ZoneInfo
import annotated_types as at
import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, RootModel
from pydantic.alias_generators import to_camel, to_pascal, to_snake
from typing_extensions import NotRequired, ReadOnly, Required, TypeAliasType, TypedDict
LIMIT = 2 * 5
T = TypeVar("T")
B = TypeVar("B", bound=int)
"""
NAMES = [
    "a",
    "title",
    "user_id",
    "x1_y",
    "HTTPCode",
    "item_2_name",
    "default",
    "max_v2x",
    "properties",
    "tag",
]
# For each family: its types, the metadata that suits it, and some defaults.
FAMILIES = {
    "number": (
        "int float int float Decimal pydantic.PositiveInt pydantic.NonNegativeFloat pydantic.StrictInt "
        "pydantic.conint(ge=1,le=LIMIT) pydantic.confloat(gt=0.5) pydantic.condecimal(lt=9,max_digits=4) "
        "Union[int,float] pydantic.FiniteFloat pydantic.NegativeInt pydantic.NonPositiveFloat",
        "gt=0 ge=-1 lt=LIMIT le=LIMIT**2 multiple_of=2 le=1e3",
        "at.Gt(1) at.Le(LIMIT) at.Interval(ge=0,lt=5) at.MultipleOf(3)",
        "0 1.5 -LIMIT Decimal('1.10') 1e-7 0x10 LIMIT//3",
    ),
    "text": (
        "str str str bytes pydantic.constr(min_length=1,pattern='^a') pydantic.StrictStr pydantic.EmailStr "
        "pydantic.HttpUrl pydantic.AnyUrl pydantic.SecretStr pydantic.conbytes(max_length=3) Path "
        "pydantic.PostgresDsn pydantic.FilePath pydantic.conbytes(min_length=0)",
        "min_length=0 min_length=1 max_length=LIMIT max_length=3 pattern=r'^\\d+$' pattern=re.compile('b')",
        "at.MinLen(2) at.Len(0,4) at.Len(1) pydantic.StringConstraints(max_length=3,to_lower=True)",
        "'' 'é\\n' f'n{LIMIT:03}{{' b'ab' Path('a//b/') '-'.join(['a','b']).upper()",
    ),
    "time": (
        "dt.date dt.datetime dt.time dt.timedelta pydantic.AwareDatetime pydantic.PastDate",
        "strict=True",
        "pydantic.Strict()",
        "dt.date(2020,1,2) dt.datetime(2020,1,2,3,4,5,600) dt.time(1,2) dt.timedelta(0) "
        "dt.timedelta(days=400) "
        "dt.timedelta(minutes=-90,milliseconds=5) dt.datetime(2020,1,2,tzinfo=dt.timezone.utc)",
    ),
    "other": (
        "bool Any object None UUID pydantic.UUID4 complex Literal['a'] Literal['a','b'] "
        "Literal[1,2] Literal[1,'a',None] "
        "Literal[True] Literal[Literal['x','y'],'x'] list dict tuple set List typing.Sequence "
        "pydantic.JsonValue",
        "",
        "",
        "None True UUID('8c1f6e0e3f5b4a579c1e6d2f0b7a9e11') {'title':1,2:[(3,)]} {'b','a'} "
        "frozenset({3,1}) ()",
    ),
    "plain": (
        "ipaddress.IPv4Address ipaddress.IPv6Network re.Pattern pydantic.IPvAnyAddress ZoneInfo",
        "",
        "",
        "None",
    ),
    "container": (
        "",
        "min_length=1 max_length=3",
        "at.Len(1,2) at.MaxLen(5)",
        "[] {} (1,2) [*range(3)] None",
    ),
}
CONTAINERS = (
    "list[{}] list[{}] List[{}] abc.Sequence[{}] set[{}] frozenset[{}] tuple[{},...] "
    "Tuple[int,{}] dict[str,{}] "
    "Dict[int,{}] abc.Mapping[str,{}] collections.deque[{}] abc.Iterable[{}] dict[{},int] "
    "typing.AbstractSet[{}] "
    "collections.OrderedDict[str,{}] typing.Counter[{}] pydantic.conlist({},min_length=0,max_length=2) "
    "pydantic.conset({},min_length=1) abc.MutableSequence[{}] collections.defaultdict[{},list[int]]"
)
NOTES = (
    "description='D.' title='T' examples=[1,'a'] deprecated=True json_schema_extra={'x-a':[1]} frozen=True"
)
CONFIGS = (
    "extra='forbid' extra='allow' extra='ignore' alias_generator=to_camel alias_generator=to_pascal "
    "alias_generator=to_snake populate_by_name=True str_max_length=7 str_min_length=1 frozen=True title='X' "
    "use_attribute_docstrings=True use_enum_values=True "
    "json_schema_extra={'examples':[{'title':1}]} strict=True"
)
ENUMS = [
    ("enum.Enum", "1", "'b'"),
    ("enum.Enum", "enum.auto()", "enum.auto()"),
    ("str, enum.Enum", "'a'", "'b'"),
    ("enum.StrEnum", "enum.auto()", "'Bb'"),
    ("enum.IntEnum", "LIMIT", "enum.auto()"),
    ("enum.Enum", "1.5", "1.5"),
    ("float, enum.Enum", "1", "2.5"),
]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.types = []  # expressions that name what has been defined so far
        self.enums = []
        self.generics = []
        self.bases = {"model": [], "dataclass": [], "typed_dict": []}
        self.count = 0

    def pick(self, words):
        return self.random.choice(words.split() if isinstance(words, str) else words)

    def chance(self, probability):
        return self.random.random() < probability

    def app(self, package, tools):
        files = {}
        imports = ""
        for module in ("one", "two"):
            body = "\n".join(self.definition() for _ in range(6))
            files[f"src/{package}/{module}.py"] = self.header() + imports + body
            imports += self.pick([f"from .{module} import *\n", f"from {package}.{module} import *\n"])
        for number in range(tools):
            parameters = ", ".join(self.field(name, in_function=True) for name in self.names(3))
            rest = self.pick(["", "", "", ", **rest", ", **rest: int"])
            source = f"def t{number}(*, {parameters}{rest}): ...\n"
            files[f"src/{package}/t{number}.py"] = self.header() + imports + source
        return files

    def header(self):
        return ("from __future__ import annotations\n" if self.chance(0.3) else "") + PRELUDE

    def names(self, most):
        return self.random.sample(NAMES, self.random.randint(1, most))

    def type(self, depth=0, extra=()):
        """An annotation, and its family."""
        roll = self.random.random()
        if roll < 0.25 and (self.types or extra):
            return self.pick([*self.types, *extra * 3]), "named"
        if roll < 0.3 and self.generics:
            return f"{self.pick(self.generics)}[{self.type(2)[0]}]", "named"
        if roll < 0.65 or depth > 1:
            family = self.pick("number text time other number text other plain")
            return self.pick(FAMILIES[family][0]), family
        inner, family = self.type(depth + 1, extra)
        if roll < 0.78:
            return self.pick(CONTAINERS).format(inner), "container"
        if roll < 0.85:
            return f"Optional[{inner}]", family
        if roll < 0.9:
            return f"Union[{inner}, {self.type(depth + 1, extra)[0]}]", "other"
        metadata = ", ".join(self.metadata(family) for _ in range(self.random.randint(1, 2)))
        return f"Annotated[{inner}, {metadata}]", family

    def keywords(self, family):
        # Pydantic shares an enum's schema between its uses, so a note on one use leaks into the others.
        if family == "named":
            return []
        words = FAMILIES[family][1].split() * 2 + NOTES.split()
        if family == "plain":
            words.remove("description='D.'")  # b4c keeps it, and pydantic does not
        return list({word.partition("=")[0]: word for word in self.random.sample(words, 2)}.values())

    def metadata(self, family):
        markers = FAMILIES[family][2].split() if family in FAMILIES else []
        others = ["AfterValidator(lambda v: v)", "BeforeValidator(lambda v: v)", "operator.add"]
        return self.pick([*markers, *others, *[f"Field({', '.join(self.keywords(family))})"] * 5])

    def default(self, family):
        if family == "named":
            return f"{self.pick(self.enums)}.A" if self.enums and self.chance(0.5) else "None"
        return self.pick(FAMILIES[family][3])

    def field(self, name, extra=(), in_function=False, maker="Field"):
        annotation, family = self.type(0, extra)
        if self.chance(0.1) and not extra:
            annotation = repr(annotation)
        roll = self.random.random()
        if roll < 0.4 or maker is None:
            return f"{name}: {annotation}"
        if roll < 0.7 and maker != "field":
            return f"{name}: {annotation} = {self.default(family)}"
        given = [self.pick([f"default={self.default(family)}", "default_factory=list"])]
        if maker == "Field":
            given = given[: self.chance(0.7)] + self.keywords(family)
            if family == "named" and not in_function:
                given.append("description='Own.'")
            if self.chance(0.2):
                given.append(f"{self.pick('alias validation_alias serialization_alias')}='{name}Alias'")
        return f"{name}: {annotation} = {maker}({', '.join(given)})"

    def definition(self):
        self.count += 1
        name = f"C{self.count}"
        kind = self.pick("model model model generic enum dataclass typed_dict named_tuple alias tagged root")
        source = getattr(self, kind)(name)
        self.types.append(name)
        return source

    def body(self, lines):
        documented = [line + ('\n    """About it."""' if self.chance(0.2) else "") for line in lines]
        docstring = ['"""A thing.\n\n    More.\n    """'] if self.chance(0.4) else []
        return "".join(f"    {line}\n" for line in docstring + documented)

    def config(self):
        return list(
            {word.partition("=")[0]: word for word in self.random.sample(CONFIGS.split(), 2)}.values()
        )

    def parents(self, kind, name, default):
        known = self.bases[kind]
        count = min(len(known), self.pick([0, 0, 1, 1, 2]))
        chosen = sorted(self.random.sample(known, count), key=known.index, reverse=True)
        known.append(name)
        return chosen or default

    def model(self, name):
        bases = self.parents("model", name, ["BaseModel"])
        recursive = (f"list['{name}']", "Optional[Self]") if self.chance(0.2) else ()
        names = self.names(4)
        lines = [self.field(field, recursive) for field in names]
        style = self.random.random()
        if style < 0.3:
            lines.append(f"model_config = ConfigDict({', '.join(self.config())})")
        elif style < 0.36:
            lines.append(f"class Config: {'; '.join(self.config())}")
        elif style < 0.42:
            bases += self.config()
        if self.chance(0.3):
            mode = self.pick("before after wrap before after plain")
            check = f"@pydantic.field_validator('{names[0]}', mode='{mode}')"
            check += "\n    def check(cls, v, more): return v"
            lines.append(self.pick([check, "shared: ClassVar[int] = 1", "_hidden: int = 0"]))
        return f"class {name}({', '.join(bases)}):\n{self.body(lines)}"

    def generic(self, name):
        variable = self.pick("T T B")
        kind = self.pick(["BaseModel, ", "BaseModel, ", "TypedDict, ", ""])
        uses = (variable, f"list[{variable}]", f"Optional[{variable}]")
        maker = "Field" if kind.startswith("Base") else None
        lines = [f"held: {self.pick(uses)}", *(self.field(one, uses, maker=maker) for one in self.names(2))]
        self.generics.append(name)
        if maker:
            self.bases["model"].append(f"{name}[int]")
        return f"{'' if kind else '@dataclass'}\nclass {name}({kind}Generic[{variable}]):\n{self.body(lines)}"

    def enum(self, name):
        bases, first, second = self.pick(ENUMS)
        self.enums.append(name)
        self.types.append(f"Literal[{name}.A]")
        if self.chance(0.1):
            return f"{name} = enum.{self.pick('Enum StrEnum')}('{name}', 'A B')\n"
        return f"class {name}({bases}):\n{self.body([f'A = {first}', f'B = {second}'])}"

    def dataclass(self, name):
        decorator = self.pick(["dataclass", "dataclass", "pydantic.dataclasses.dataclass"])
        options = ["kw_only=True"]
        if decorator != "dataclass" and self.chance(0.5):
            options.append(f"config=ConfigDict({', '.join(self.config())})")
        bases = self.parents("dataclass", name, [])
        lines = [self.field(one, maker=self.pick("field field Field")) for one in self.names(3)]
        lines = [
            line.replace("= []", "= ()").replace("= {", "= 0 and {").replace("= [", "= 0 and [")
            for line in lines
        ]
        return f"@{decorator}({', '.join(options)})\nclass {name}({', '.join(bases)}):\n{self.body(lines)}"

    def typed_dict(self, name):
        keys = {one: self.pick("{} {} NotRequired[{}] Required[{}] ReadOnly[{}]") for one in self.names(3)}
        keys = {one: form.format(self.type()[0]) for one, form in keys.items()}
        total = self.pick(["", ", total=False"])
        if self.chance(0.15):
            pairs = ", ".join(f"{key!r}: {value}" for key, value in keys.items())
            return f"{name} = TypedDict('{name}', {{{pairs}}}{total})\n"
        decorator = f"@pydantic.with_config({', '.join(self.config())})\n" if self.chance(0.2) else ""
        bases = ", ".join(self.parents("typed_dict", name, ["TypedDict"]))
        return (
            f"{decorator}class {name}({bases}{total}):\n{self.body([f'{k}: {v}' for k, v in keys.items()])}"
        )

    def named_tuple(self, name):
        lines = [f"x: {self.type()[0]}", f"y: {self.type()[0]} = None"]
        return f"class {name}(NamedTuple):\n{self.body(lines)}"

    def alias(self, name):
        forms = [
            "{0} = {1}",
            "{0}: TypeAlias = {1}",
            "{0} = TypeAliasType('{0}', {1})",
            "{0} = NewType('{0}', {1})",
        ]
        forms.append("{0} = TypeAliasType('{0}', Union[{1}, list['{0}']])")
        if sys.version_info >= (3, 12):
            forms += [
                "type {0} = {1}",
                "type {0} = dict[str, {0}] | list[{1}]",
                "type {0}[U] = tuple[U, {1}]",
            ]
        return self.pick(forms).format(name, self.type()[0]) + "\n"

    def tagged(self, name):
        base = self.pick("BaseModel BaseModel TypedDict")
        tag = self.pick(["", " = Field(alias='Kind')"]) if base == "BaseModel" else ""
        source = "".join(
            f"class {name}{letter}({base}):\n"
            + self.body([f"kind: Literal['{letter}']{tag}", self.field("value", maker=None)])
            for letter in "ab"
        )
        union = self.pick(["{0}a | {0}b", "Union[{0}b, {0}a, None]"]).format(name)
        return f"{source}{name} = Annotated[{union}, Field(discriminator='kind')]\n"

    def root(self, name):
        if self.chance(0.5):
            return f"class {name}(RootModel[{self.type()[0]}]):\n{self.body(['pass'])}"
        return f"class {name}(RootModel):\n{self.body([self.field('root')])}"
