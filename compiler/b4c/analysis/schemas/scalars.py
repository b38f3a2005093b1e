"""Types whose schema is fixed: the standard library's and pydantic's."""

from .config import Config
from .shape import Deferred, Shape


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


def scalar(name: str, config: Config) -> Shape:
    shape = SCALARS[name]
    if config.string_limits:
        if shape.kind == "str":
            return shape._replace(json=shape.json | config.string_limits)
        if shape.kind in ("path", "checked-text"):
            raise Deferred(f"a model's string limits apply to `{name}`")
    return shape
