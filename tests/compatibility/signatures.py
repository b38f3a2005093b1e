"""A module's public names as stub text. It is read from source, as `repr` differs between Pythons."""

import ast
import copy
import functools
import re
from importlib.util import find_spec, resolve_name
from pathlib import Path

from docgen.public import PUBLIC_MEMBERS, list_public_names

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_INTERNAL = ("__post_init__", "__repr__", "__slots__", "model_config")
_DESCRIBED_ELSEWHERE = ("b4run.api.store", "b4run.api.memory_", "b4run.api.sandbox_provider")
_DESCRIBED_ELSEWHERE += ("b4run.stores", "b4run.memory.", "b4run.sandbox.")
_BACKENDS = ("FilesystemBackend", "ExecBackend")  # described with `b4run.workspace`


def describe(module, names):
    return "\n".join(line for name in names for line in _lines(module, name))


def describe_reached(module, names):
    """The types that those names' annotations lead to, such as the keys of a setting, or `ctx.fs`."""
    pending = [each for name in names for each in _definitions(module, name)]
    seen, reached = set(pending), []
    while pending:
        home, node = pending.pop()
        for word in set(re.findall(r"\b[A-Z][a-z]\w*", "\n".join(_stub(home, node)))):
            found = [each for each in _definitions(home, word) if each not in seen]
            seen.update(found)
            found = [
                each
                for each in found
                if not each[0].startswith(_DESCRIBED_ELSEWHERE) and word not in _BACKENDS
            ]
            pending += found
            reached += ("\n".join(_stub(*each)) for each in found)
    return "\n".join(sorted(reached))


def _lines(module, name):
    found = _definitions(module, name)
    if not found:
        inner = f"{module}.{name}"  # such as `b4c.evals.gate`
        return [f"module {name}:", *_indented(describe(inner, list_public_names(inner)).splitlines())]
    return [line for home, node in found for line in _stub(home, node)]


@functools.cache
def _statements(module):
    body = ast.parse(Path(find_spec(module).origin).read_bytes()).body
    return [each for node in body for each in (node.body if isinstance(node, ast.If) else [node])]


def _name(node):
    match node:
        case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
    return None


def _definitions(module, name):
    """Each `(module, node)` that defines it, through the project's imports. Overloads give several."""
    if own := [(module, node) for node in _statements(module) if _name(node) == name]:
        return own
    for node in _statements(module):
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            source = resolve_name("." * node.level + (node.module or ""), find_spec(module).parent)
            if (alias.asname or alias.name) == name and source != module and source.startswith("b4"):
                return _definitions(source, alias.name)
    return []


def _stub(module, node):
    match node:  # the clients' methods, such as `wait = _call(calls.wait)`
        case ast.Assign(value=ast.Call(args=[ast.Attribute(value=ast.Name(id="calls"), attr=name)])):
            return [ast.unparse(node), *_indented(_lines("b4run.client.calls", name))]
    if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return [ast.unparse(node)]
    head = copy.copy(node)
    head.body = [ast.Pass()]
    lines = ast.unparse(head).strip().removesuffix(":\n    pass").splitlines()
    return lines + _indented(_members(module, node)) if isinstance(node, ast.ClassDef) else lines


def _members(module, owner):
    """Inherited ones first, and all in the source's order, which is a dataclass's order of arguments."""
    lines = []
    for base in owner.bases:
        name = ast.unparse(base.value if isinstance(base, ast.Subscript) else base)
        for home, node in _definitions(module, name):
            lines += _members(home, node) if isinstance(node, ast.ClassDef) else []
    for node in owner.body:
        name = _name(node)
        if name and (not name.startswith("_") or name.endswith("__")) and name not in _INTERNAL:
            lines += _stub(module, node)
        if name == "__init__":
            lines += sorted({f"self.{each.attr}" for each in ast.walk(node) if _sets_attribute(each)})
    if only := PUBLIC_MEMBERS.get(owner.name):
        return [line for line in lines if re.match(r"(?:self\.|(?:async )?def )?(\w*)", line)[1] in only]
    return lines


def _sets_attribute(node):
    match node:
        case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
            return not node.attr.startswith("_")
    return False


def _indented(lines):
    return [f"    {line}" for line in lines]
