"""One spelling for each name from outside the app that analysis knows."""

import builtins
import importlib
from functools import lru_cache

from .values import External

ROUTE_STUB = "b4run._route"
"""Stands for the generated `_route` module of any route."""

BUILTINS = frozenset(vars(builtins)) - {"_"} | {"__file__"}

_ABSTRACT = (
    *("Callable", "Generator", "Hashable", "Iterable", "Mapping", "MutableMapping", "MutableSequence"),
    *("MutableSet", "Sequence"),
)
_RENAMED = {
    **{
        f"typing.{name}": f"builtins.{name.lower()}"
        for name in ("Dict", "FrozenSet", "List", "Set", "Tuple", "Type")
    },
    **{f"typing.{name}": f"collections.abc.{name}" for name in _ABSTRACT},
    "typing.AbstractSet": "collections.abc.Set",
    "typing.Counter": "collections.Counter",
    "typing.DefaultDict": "collections.defaultdict",
    "typing.Deque": "collections.deque",
    "typing.OrderedDict": "collections.OrderedDict",
    "typing.Pattern": "re.Pattern",
    "typing.Text": "builtins.str",
    "datetime.timezone.utc": "datetime.UTC",
    "warnings.deprecated": "typing.deprecated",
}
_PYDANTIC_MODULES = (
    *(
        "aliases",
        "config",
        "fields",
        "functional_serializers",
        "functional_validators",
        "json_schema",
        "main",
    ),
    *("networks", "root_model", "types"),
)
_SAME_AS = {"typing_extensions": "typing", **{f"pydantic.{name}": "pydantic" for name in _PYDANTIC_MODULES}}
_STANDARD = frozenset(
    {
        "collections",
        "collections.abc",
        "dataclasses",
        "datetime",
        "decimal",
        "enum",
        "math",
        "pathlib",
        "typing",
        "uuid",
    }
)
_COMMON_EXPORTS = {
    "pydantic": {"BaseModel", "ConfigDict", "Field", "RootModel", "field_validator", "model_validator"},
    "b4run": {"Agent", "Config", "McpServer", "RuntimeContext", "ToolContext", "ToolResult"},
    ROUTE_STUB: {"Context", "Params", "ToolContext", "ToolName", "Tools"},
}


@lru_cache(maxsize=4_096)
def member(module: str, name: str) -> External:
    dotted = f"{_SAME_AS.get(module, module)}.{name}"
    return External(_RENAMED.get(dotted, dotted))


def star_exports(module: str, name: str) -> bool | None:
    """Whether `from module import *` binds `name`, or None if that cannot be told."""
    if module in _STANDARD:
        loaded = importlib.import_module(module)
        return name in getattr(loaded, "__all__", vars(loaded))
    if name in _COMMON_EXPORTS.get(module, ()):
        return True
    if module == ROUTE_STUB or (module in _COMMON_EXPORTS and name in BUILTINS):
        return False
    if module == "b4run" and name.islower():
        return None if name in ("allow", "deny", "permit", "reject") else False
    return None


def from_langchain(value: object, *names: str) -> bool:
    """LangChain exports most names from several modules, so only the package and the name count."""
    return (
        isinstance(value, External)
        and value.package in ("langchain", "langchain_core", "langgraph")
        and (not names or value.last in names)
    )


def from_b4run(value: object, *names: str) -> bool:
    return isinstance(value, External) and value.package == "b4run" and value.last in names
