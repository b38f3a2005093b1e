"""Types that hold one value: the standard library's, pydantic's, literals and enums."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from b4c.analysis import enums
from b4c.analysis.values import AppClass, Called, Member, Unknown, Value

from .class_body import description_of
from .config import SchemaConfig
from .data import encode
from .shape import Deferred, Json, Shape, not_known

if TYPE_CHECKING:
    from .builder import Builder


_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def _text(kind: str, format: str, **more: object) -> Shape:
    return Shape(kind, {"type": "string", "format": format, **more})


def _validated(inner: Shape) -> Shape:
    return Shape("function", inner=inner)


_INT = Shape("int", {"type": "integer"})
_FLOAT = Shape("float", {"type": "number"})
_STR = Shape("str", {"type": "string"})
_BOOL = Shape("bool", {"type": "boolean"})
_BYTES = _text("bytes", "binary")
_URLS = ("AnyUrl", "AnyHttpUrl", "AnyWebsocketUrl", "FileUrl", "FtpUrl", "AmqpDsn", "KafkaDsn", "RedisDsn")
ANY = Shape("any")
NONE = Shape("none", {"type": "null"})

SCALARS: dict[str, Shape] = {
    "builtins.bool": _BOOL,
    "builtins.bytes": _BYTES,
    "builtins.complex": Shape("complex", {"type": "string"}),
    "builtins.float": _FLOAT,
    "builtins.int": _INT,
    "builtins.object": ANY,
    "builtins.str": _STR,
    "types.NoneType": NONE,
    "typing.Any": ANY,
    "datetime.date": _text("date", "date"),
    "datetime.datetime": _text("date", "date-time"),
    "datetime.time": _text("date", "time"),
    "datetime.timedelta": _text("date", "duration"),
    "decimal.Decimal": Shape("decimal", {"anyOf": [{"type": "number"}, {"type": "string"}]}),
    "re.Pattern": _text("plain", "regex"),
    "uuid.UUID": _text("uuid", "uuid"),
    "zoneinfo.ZoneInfo": _text("plain", "zoneinfo"),
    **{
        f"pathlib.{name}": _text("path", "path")
        for name in ("Path", "PosixPath", "PurePath", "PurePosixPath")
    },
    **{
        f"ipaddress.IPv{version}{name}": _text("plain", f"ipv{version}{suffix}")
        for version in (4, 6)
        for name, suffix in (("Address", ""), ("Interface", "interface"), ("Network", "network"))
    },
    **{
        f"pydantic.IPvAny{n}": _text("plain", f"ipvany{n.lower()}")
        for n in ("Address", "Interface", "Network")
    },
    **{f"pydantic.{name}": _validated(_text("url", "uri", minLength=1)) for name in _URLS},
    "pydantic.HttpUrl": _validated(_text("url", "uri", minLength=1, maxLength=2083)),
    "pydantic.WebsocketUrl": _validated(_text("url", "uri", minLength=1, maxLength=2083)),
    "pydantic.PostgresDsn": _validated(_text("url", "multi-host-uri", minLength=1)),
    "pydantic.EmailStr": _text("checked-text", "email"),
    "pydantic.NameEmail": _text("checked-text", "name-email"),
    "pydantic.FilePath": _text("checked-text", "file-path"),
    "pydantic.DirectoryPath": _text("checked-text", "directory-path"),
    "pydantic.SecretStr": _text("checked-text", "password", writeOnly=True),
    "pydantic.FiniteFloat": _FLOAT,
    "pydantic.StrictBool": _BOOL,
    "pydantic.StrictBytes": _BYTES,
    "pydantic.StrictFloat": _FLOAT,
    "pydantic.StrictInt": _INT,
    "pydantic.StrictStr": _STR,
    **{f"pydantic.UUID{version}": _text("uuid", f"uuid{version}") for version in (1, 3, 4, 5, 6, 7, 8)},
    **{f"pydantic.{when}Date": _text("date", "date") for when in ("Past", "Future")},
    **{
        f"pydantic.{when}Datetime": _text("date", "date-time")
        for when in ("Past", "Future", "Aware", "Naive")
    },
}


def scalar(name: str, config: SchemaConfig) -> Shape:
    shape = SCALARS[name]
    if config.string_limits:
        if shape.kind == "str":
            return shape._replace(json=shape.json | config.string_limits)
        if shape.kind in ("path", "checked-text"):
            raise Deferred(f"a model's string limits apply to `{name}`")
    return shape


def literal(builder: Builder, values: tuple[Value, ...]) -> Shape:
    for value in values:
        if type(value) not in _TYPES and not isinstance(value, Member):
            raise not_known(value)
    schema = _enumeration(builder, values)
    if len(values) == 1:
        schema["const"] = schema.pop("enum")[0]
    return Shape("literal", schema)


def enum(builder: Builder, cls: AppClass | Called) -> Shape:
    def build() -> Json:
        members = enums.members_of(builder.evaluator, cls)
        if isinstance(members, Unknown):
            raise Deferred(members.reason)
        schema = _enumeration(builder, members.values())
        if schema.get("type") == "null":
            del schema["type"]
        described = description_of(cls) if isinstance(cls, AppClass) else {}
        return schema if described.get("description") == "An enumeration." else schema | described

    return builder.define(cls, cls.node.name if isinstance(cls, AppClass) else "Enum", build, kind="enum")


def _enumeration(builder: Builder, values: Iterable[Value]) -> Json:
    encoded = [encode(value, builder.budget) for value in values]
    if not encoded:
        raise Deferred("an enum or a `Literal` is empty")
    kinds = {_TYPES[type(value)] for value in encoded}
    return {"enum": encoded, "type": kinds.pop()} if len(kinds) == 1 else {"enum": encoded}
