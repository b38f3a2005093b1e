"""The rules over `McpServer` and `client_context`, which the compiler and start-up share."""

from collections.abc import Mapping

from .codes import Code
from .shapes import MAPPING, NAMES, TEXT, UNKNOWN, Problem, list_of, mapping_of, optional, record, satisfying

_URL = satisfying(
    lambda value: isinstance(value, str) and value.lower().startswith(("http://", "https://")),
    "an `http://` or `https://` address",
)
_MCP_SERVER = record(
    command=optional(TEXT),
    args=list_of(TEXT),
    env=optional(mapping_of(TEXT)),
    url=optional(_URL),
    headers=optional(lambda value, path: iter(()) if callable(value) else MAPPING(value, path)),
)
_ONLY_WITH = {"args": "command", "env": "command", "headers": "url"}


def check_mcp_server(options: Mapping[str, object]) -> list[Problem]:
    faults = list(_MCP_SERVER(options, ()))
    ways = {name: options[name] for name in ("command", "url") if options.get(name) is not None}
    if not ways or (len(ways) == 2 and UNKNOWN not in ways.values()):
        hint = "Pass `command=` for a program to start, or `url=` for a server that runs already."
        faults.append(((), "an `McpServer` needs exactly one of `command` and `url`", hint))
    else:
        faults += (
            ((name,), f"`{name}` has a meaning only with `{way}`", "Remove it.")
            for name, way in _ONLY_WITH.items()
            if way not in ways and options.get(name) and options[name] is not UNKNOWN
        )
    return [Problem(Code.TOOLSET, *fault) for fault in faults]


def check_client_context(keys: object) -> list[Problem]:
    listed = list(keys) if isinstance(keys, set | frozenset) else keys
    return [Problem(Code.ENTRY_SHAPE, *fault) for fault in NAMES(listed, ("client_context",))]
