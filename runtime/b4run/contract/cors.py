"""The rules over `Config(server={"cors": ...})`."""

import re
from collections.abc import Iterator, Mapping

from .shapes import FLAG, NAMES, SECONDS, Fault, Path, label, list_of, record, satisfying

_ORIGIN = satisfying(
    lambda value: (
        isinstance(value, str) and bool(re.fullmatch(r"(?i)[a-z][a-z0-9+.-]*://[^\s/?#*@]+/?", value))
    ),
    'an origin such as "https://app.example.com", with no path or wildcard',
)
_CORS = record(
    origins=lambda value, path: iter(()) if value == "*" else list_of(_ORIGIN)(value, path),
    credentials=FLAG,
    methods=NAMES,
    headers=NAMES,
    expose_headers=NAMES,
    max_age_seconds=SECONDS,
)


def cors_faults(value: object, path: Path) -> Iterator[Fault]:
    yield from _CORS(value, path)
    if isinstance(value, Mapping):
        if "origins" not in value:
            yield path, f"{label(path)} has no `origins`", "List the origins that may call the server."
        elif value["origins"] == "*" and value.get("credentials") is True:
            hint = "Browsers refuse that. List the origins."
            yield (*path, "credentials"), "credentials cannot be allowed for every origin", hint
