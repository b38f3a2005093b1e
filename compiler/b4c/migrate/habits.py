"""What the project's code relies on that LangGraph's server does and b4c does not."""

import ast
import os
from collections.abc import Iterator, Mapping

from .settings import Note

_CLAIMED = {
    "src/api.py": "serves an `app` in it over HTTP",
    "src/middleware.py": "runs its `middleware` before each request",
    "src/thread_access.py": "reads its thread policy there",
    "src/lifespan.py": "enters its `lifespan`, with no arguments, at start-up",
    "src/toolsets": "takes each file in it for a toolset",
    "workspace": "bundles it, and gives agent routes file and shell tools in it",
}


def claimed_names(root: str, has_api: bool) -> Iterator[Note]:
    for path, meaning in _CLAIMED.items():
        if os.path.exists(f"{root}/{path}") and not (has_api and path == "src/api.py"):
            yield Note(path, f"b4c {meaning}. Rename it, unless that is what it is for.")


def context_notes(trees: Mapping[str, ast.Module]) -> Iterator[Note]:
    """LangGraph's server lets a caller set any key of the context. Which ones are safe is a person's call."""
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    schemas = {
        ast.unparse(node.value).rpartition(".")[2]
        for node in nodes
        if isinstance(node, ast.keyword)
        and node.arg in ("context_schema", "config_schema")
        and isinstance(node.value, ast.Name | ast.Attribute)
    }
    keys = [
        field.target.id
        for node in nodes
        if isinstance(node, ast.ClassDef) and node.name in schemas
        for field in node.body
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)
    ]
    if schemas or any(isinstance(node, ast.Constant) and node.value == "configurable" for node in nodes):
        found = f" The context schemas have: {', '.join(dict.fromkeys(keys))}." if keys else ""
        advice = "List the keys that a caller may set as `client_context` in the route's `index.py`."
        yield Note("context from callers", f"{advice} Pass the others to `allow()` in middleware.{found}")


def adds_middleware(tree: ast.Module) -> bool:
    spelled = (getattr(node, "attr", None) or getattr(node, "arg", None) for node in ast.walk(tree))
    return any(name in ("add_middleware", "middleware") for name in spelled)
