"""Finds the keys that a graph takes from its callers, by following the names that it is built from."""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from .sources import ProjectCode, Reference, import_statements, uses_sdk_client

_Symbol = tuple[str, str]  # a file, and a name at its top level
_Definition = tuple[str, ast.stmt]  # a file, and a statement in it

_SET_BY_THE_SERVER = ("thread_id", "run_id", "assistant_id", "graph_id", "configurable")
_HEADER_PREFIX = "x-"
_SERVER_PREFIXES = ("_", "checkpoint_", "langgraph_", _HEADER_PREFIX, "b4_")
# With one of these, a user could act as another, or have the server send its keys to another address.
# It is narrow, since a front end that sends a withheld key stops working.
_SENSITIVE = re.compile(
    r"(\w+_)?(user|customer|tenant|org|organi[sz]ation|account|owner)_(id|uuid|email)"
    r"|user|userid|username|uid|customer|tenant|org|account|owner|identity|principal"
    r"|(user_)?(role|permission)s?|(is_)?(admin|superuser)"
    r"|(\w+_)?((base|api|proxy|database|db|postgres|redis)_ur[li]|api_base|endpoint|dsn|connection_string)"
)


class ContextKeys(NamedTuple):
    allowed: list[str]  # those that callers may set
    others: list[str]  # the other keys of `configurable` that the graph's code uses
    headers: list[str]  # those that LangGraph's server would fill from a request's headers


def context_keys(code: ProjectCode, graph: Reference) -> ContextKeys:
    """A context schema states what is meant for callers. Without one, all that the code uses is.

    That includes what the project sends when it starts a run itself, since an unlisted key refuses the run.
    """
    definitions = list(_definitions(code, [(graph.file, graph.name)]))
    used = [key for file, statement in definitions for key in _configurable_keys(statement)]
    schemas = (_schemas(code, file, statement) for file, statement in definitions)
    if nearest := next(filter(None, schemas), None):  # those further away are subgraphs'
        keys = _for_callers(_fields(code, nearest))
    else:
        senders = code.trees.values() if any(map(uses_sdk_client, code.trees.values())) else ()
        keys = _for_callers([*used, *(key for tree in senders for key in _sent_keys(tree))])
    headers = sorted({key for key in used if key.startswith(_HEADER_PREFIX)})
    return ContextKeys(keys, [key for key in _for_callers(used) if key not in keys], headers)


def is_sensitive(key: str) -> bool:
    """Judged by its name alone, such as `user_id` or `baseUrl`."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", key)
    return bool(_SENSITIVE.fullmatch("_".join(words).lower()))


def _for_callers(keys: Iterable[str]) -> list[str]:
    own = {key for key in keys if key.strip() and not key.startswith(_SERVER_PREFIXES)}
    return sorted(own.difference(_SET_BY_THE_SERVER))


def _definitions(code: ProjectCode, symbols: list[_Symbol], follow: bool = True) -> Iterator[_Definition]:
    """The statements that make these names, and with `follow`, all that those use. The nearest come first."""
    queue, seen = list(symbols), set(symbols)
    for file, name in queue:
        tree = code.trees.get(file)
        bindings = _bindings(tree) if tree else {}
        for statement in bindings.get(name) or bindings.get("*") or []:
            if isinstance(statement, ast.ImportFrom):
                source = code.file_of(statement.module or "", file, statement.level) or ""
                spelled = (each.name for each in statement.names if each.asname == name)
                found = [(source, next(spelled, name))]
            else:
                yield file, statement
                is_alias = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name)
                found = list(_symbols(code, file, statement)) if follow or is_alias else []
            queue += (each for each in dict.fromkeys(found) if each not in seen)
            seen.update(found)


@lru_cache(maxsize=4096)
def _bindings(tree: ast.Module) -> dict[str, list[ast.stmt]]:
    """The top-level statements that give each name its value, or call a method of it."""
    found: dict[str, list[ast.stmt]] = {}
    pending: list[ast.AST] = [*tree.body]
    for node in pending:
        names: list[str] = []
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names = [node.name]
        elif isinstance(node, ast.ImportFrom):
            names = [each.asname or each.name for each in node.names]
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            stored = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            names = [each.id for each in stored if isinstance(each.ctx, ast.Store)]
        elif isinstance(node, ast.Expr):
            target = node.value
            while isinstance(target, ast.Call | ast.Attribute):
                target = target.func if isinstance(target, ast.Call) else target.value
            names = [target.id] if isinstance(target, ast.Name) else []
        else:  # the blocks of `if`, `try`, `with` and `for`
            pending += (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))
        for name in names if isinstance(node, ast.stmt) else ():
            found.setdefault(name, []).append(node)  # type: ignore[arg-type]
    return found


@lru_cache(maxsize=4096)
def _module_aliases(tree: ast.Module) -> dict[str, tuple[str, int]]:
    """Each name that may stand for a module, with the module and the dots before it."""
    aliases: dict[str, tuple[str, int]] = {}
    for node in import_statements(tree):
        if isinstance(node, ast.Import):
            aliases |= {each.asname or each.name: (each.name, 0) for each in node.names}
        else:
            package = f"{node.module}." if node.module else ""
            aliases |= {each.asname or each.name: (package + each.name, node.level) for each in node.names}
    return aliases


def _symbols(code: ProjectCode, file: str, root: ast.AST) -> Iterator[_Symbol]:
    aliases = _module_aliases(code.trees[file])
    for node in ast.walk(root):
        if isinstance(node, ast.Name):
            yield file, node.id
        elif isinstance(node, ast.Attribute) and (module := aliases.get(_dotted(node.value))):
            yield code.file_of(module[0], file, module[1]) or "", node.attr
        elif isinstance(node, ast.ImportFrom):  # inside a function
            source = code.file_of(node.module or "", file, node.level) or ""
            yield from ((source, each.name) for each in node.names)


def _dotted(node: ast.expr) -> str:
    steps = []
    while isinstance(node, ast.Attribute):
        steps.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(steps)]) if isinstance(node, ast.Name) else ""


def _schemas(code: ProjectCode, file: str, statement: ast.stmt) -> list[_Symbol]:
    given: list[ast.AST] = []
    for node in ast.walk(statement):
        if isinstance(node, ast.keyword) and node.arg in ("context_schema", "config_schema"):
            given.append(node.value)
        elif isinstance(node, ast.Call) and _dotted(node.func).endswith("StateGraph"):
            given += node.args[1:2]
    if not given:
        return []
    inner = [each for each in ast.walk(statement) if isinstance(each, ast.ImportFrom)]
    names = {name for each in given for _, name in _symbols(code, file, each)}
    return [
        symbol for each in (*given, *inner) for symbol in _symbols(code, file, each) if symbol[1] in names
    ]


def _fields(code: ProjectCode, schemas: list[_Symbol]) -> Iterator[str]:
    """Inherited ones too."""
    queue = list(schemas)
    for schema in queue:
        for file, statement in _definitions(code, [schema], follow=False):
            if isinstance(statement, ast.ClassDef):
                yield from _own_fields(statement)
                bases = (each for base in statement.bases for each in _symbols(code, file, base))
                queue += [each for each in bases if each not in queue]
            elif isinstance(statement, ast.Assign) and isinstance(call := statement.value, ast.Call):
                yield from (key for each in call.args[1:2] for key in _literal_keys(each))  # `TypedDict(...)`


def _own_fields(schema: ast.ClassDef) -> Iterator[str]:
    for field in schema.body:
        is_field = isinstance(field, ast.AnnAssign) and "ClassVar" not in ast.dump(field.annotation)
        if is_field and isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
            yield field.target.id
            for each in field.value.keywords if isinstance(field.value, ast.Call) else ():
                if each.arg in ("alias", "validation_alias") and (alias := _text(each.value)):
                    yield alias


@lru_cache(maxsize=16384)
def _configurable_keys(statement: ast.stmt) -> list[str]:
    nodes = list(ast.walk(statement))
    aliases = {
        target.id
        for node in nodes
        if isinstance(node, ast.Assign) and _is_configurable(node.value, set())
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    keys = [found[1] for node in nodes if (found := _lookup(node)) and _is_configurable(found[0], aliases)]
    is_settings = isinstance(statement, ast.ClassDef) and any(
        isinstance(each, ast.FunctionDef) and each.name == "from_runnable_config" for each in statement.body
    )
    return [*keys, *(_own_fields(statement) if is_settings and isinstance(statement, ast.ClassDef) else ())]


@lru_cache(maxsize=4096)
def _sent_keys(tree: ast.Module) -> list[str]:
    """The keys that a module writes into a `configurable`."""
    keys: list[str | None] = []
    for node in ast.walk(tree):
        given: list[ast.expr | None] = []
        if isinstance(node, ast.Dict):
            given += (value for key, value in zip(node.keys, node.values, strict=True) if _is_outgoing(key))
        elif isinstance(node, ast.keyword) and node.arg == "configurable":
            given.append(node.value)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if _is_outgoing(target):
                given.append(node.value)
            elif isinstance(target, ast.Subscript) and _is_outgoing(target.value):
                keys.append(_text(target.slice))
        elif (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr in ("update", "setdefault")
            and _is_outgoing(node.func.value)
        ):
            given += node.args[:1]
            keys += (*map(_text, node.args[:1]), *(each.arg for each in node.keywords))
        keys += (key for each in given if each for key in _literal_keys(each))
    return list(filter(None, keys))


def _is_outgoing(node: ast.expr | None) -> bool:
    if isinstance(node, ast.Name):
        return node.id.endswith("configurable")
    return _text(node.slice if isinstance(node, ast.Subscript) else node) == "configurable"


def _is_configurable(node: ast.expr, aliases: set[str]) -> bool:
    if isinstance(node, ast.BoolOp | ast.IfExp):
        return _is_configurable(node.values[0] if isinstance(node, ast.BoolOp) else node.body, aliases)
    if isinstance(node, ast.Name):
        return node.id == "configurable" or node.id in aliases
    return (found := _lookup(node)) is not None and found[1] == "configurable"


def _lookup(node: ast.AST) -> tuple[ast.expr, str] | None:
    """The mapping and the key of `mapping["key"]` or `mapping.get("key")`."""
    if isinstance(node, ast.Subscript) and (key := _text(node.slice)):
        return node.value, key
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get":
        return (node.func.value, key) if node.args and (key := _text(node.args[0])) else None
    return None


def _literal_keys(node: ast.expr) -> list[str]:
    return list(filter(None, map(_text, node.keys))) if isinstance(node, ast.Dict) else []


def _text(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
