"""Reads which handlers the `auth` of `langgraph.json` registers, without running its module."""

import ast
import os
import posixpath
import re
import warnings
from collections.abc import Collection, Iterator

from b4c import ir
from b4c.names import Places, top_module_path
from b4run.contract.langgraph_auth import Handler

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_REGISTERS = re.compile(rb"\.\s*on\b")


def read_auth(root: str, reference: str, places: Places, modules: Collection[str]) -> ir.AuthHandlers | None:
    """None if the reference does not lead to a plain `name = Auth()` in one of the app's files."""
    place, _, name = reference.rpartition(":")
    is_file = place.endswith(".py")
    paths = [posixpath.normpath(place)] if is_file else _module_files(place, places)
    file = next((path for path in paths if os.path.isfile(f"{root}/{path}")), None)
    if file is None:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(_content(root, file))
        # The server runs a file as a module of its own. Any code can import a named module and add to it.
        others = () if is_file else (path for path in modules if path != file)
        is_shared = any(_REGISTERS.search(_content(root, path)) for path in others)
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None  # reported with the file's other faults
    if not _is_new_auth(module, name):
        return None
    handlers: list[Handler] = []
    understood = 0
    for function in module.body:
        for decorator in function.decorator_list if isinstance(function, _Function) else ():
            if (registered := _registered(decorator, name)) is not None:
                handlers += registered
                understood += 1
    uses = sum(
        isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
        for node in ast.walk(module)
    )
    understood += sum(
        isinstance(node, ast.Attribute) and _dotted(node) in ([name, "exceptions"], [name, "types"])
        for node in ast.walk(module)
    )
    return ir.AuthHandlers(file, name, tuple(handlers), is_complete=uses == understood and not is_shared)


def _content(root: str, path: str) -> bytes:
    with open(f"{root}/{path}", "rb") as file:
        return file.read()


def _module_files(dotted: str, places: Places) -> list[str]:
    path = dotted.replace(".", "/")
    top, slash, rest = path.partition("/")
    stems = (top_module_path(top, places.top_modules) + slash + rest, path)
    return [stem + ending for stem in stems for ending in ("/__init__.py", ".py")]


def _is_new_auth(module: ast.Module, name: str) -> bool:
    """Whether the name is bound once, at the top level, to a call of langgraph_sdk's `Auth`."""
    classes = []
    for node in module.body:
        if isinstance(node, ast.ImportFrom) and node.module in ("langgraph_sdk", "langgraph_sdk.auth"):
            classes += [[each.asname or each.name] for each in node.names if each.name == "Auth"]
        elif isinstance(node, ast.Import):
            classes += [
                [each.asname or each.name, "Auth"] for each in node.names if each.name == "langgraph_sdk"
            ]
    is_made = any(
        isinstance(node, ast.Assign | ast.AnnAssign)
        and isinstance(node.value, ast.Call)
        and _dotted(node.value.func) in classes
        and [*map(_dotted, node.targets if isinstance(node, ast.Assign) else [node.target])] == [[name]]
        for node in module.body
    )
    return is_made and sum(each in (name, "*") for each in _bound_names(module)) == 1


def _bound_names(module: ast.Module) -> Iterator[str]:
    """In the module's own scope."""
    pending: list[ast.AST] = [module]
    while pending:
        node = pending.pop()
        if isinstance(node, _Function | ast.ClassDef):
            yield node.name
            yield from (
                name for each in ast.walk(node) if isinstance(each, ast.Global) for name in each.names
            )
            continue
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        pending += ast.iter_child_nodes(node)


def _registered(decorator: ast.expr, name: str) -> list[Handler] | None:
    """None unless it is one of `name`'s decorators, with constants for arguments."""
    call = decorator if isinstance(decorator, ast.Call) else None
    steps = _dotted(call.func if call else decorator)
    if steps == [name, "authenticate"]:
        return []
    if steps[:2] != [name, "on"] or (call and call.args):
        return None
    chosen = {"resources": steps[2:3] or ["*"], "actions": steps[3:4] or ["*"]}
    for keyword in call.keywords if call else ():
        value = keyword.value
        items = value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
        texts = [
            each.value for each in items if isinstance(each, ast.Constant) and isinstance(each.value, str)
        ]
        if keyword.arg not in chosen or len(texts) < len(items):
            return None
        chosen[keyword.arg] = texts
    return [(resource, action) for resource in chosen["resources"] for action in chosen["actions"]]


def _dotted(node: ast.expr) -> list[str]:
    """`a.b.c` as its names. Empty for any other expression."""
    steps: list[str] = []
    while isinstance(node, ast.Attribute):
        steps.append(node.attr)
        node = node.value
    return [node.id, *reversed(steps)] if isinstance(node, ast.Name) else []
