"""Finds the files and folders that a module names in its source."""

import ast
import os
import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from b4c.discovery.tree import is_ignored
from b4c.names import parent

_TAKES_PATHS = re.compile(
    r"(?i).*(path|dir|directory|folder|file|loader)s?|open|join|i?glob|walk|skills|memory"
)
_FILE_NAME = re.compile(r".*\w\.[A-Za-z]\w{0,7}")
# Code, the project's settings, and the names that a bundle has files of its own for.
_NOT_DATA = re.compile(
    r".*\.(lock|py)|pyproject\.toml|(langgraph|package|openapi)\.json|(requirements.*|constraints)\.txt"
    r"|Dockerfile|b4_.*"
)
_SECRET = re.compile(r"(?i)credential|secret|password|service.?account|(\b|_)(tokens?|keys?)(\b|_)")


def named_paths(root: str, file: str, tree: ast.Module, from_code: bool) -> Iterator[tuple[str, str]]:
    """Each path that exists, with the folder that it starts from.

    That is the project's root, or with `from_code`, also any folder above the module.
    """
    starts = [parent(file)] if from_code else [""]
    while starts[-1] and not starts[-1].endswith(".."):
        starts.append(parent(starts[-1]))
    for text, may_be_folder in _distinct_candidates(tree):
        for start in starts:
            path = posixpath.normpath(posixpath.join(start, text))
            is_inside = not (path == "." or is_ignored(path) or _NOT_DATA.fullmatch(posixpath.basename(path)))
            exists = os.path.exists if may_be_folder else os.path.isfile
            if (
                is_inside
                and exists(f"{root}/{path}")
                and os.path.realpath(f"{root}/{path}").startswith(f"{root}/")
            ):
                while start and not path.startswith(f"{start}/"):  # the text began with `..`
                    start = parent(start)
                yield start, path
                break


def looks_secret(path: str) -> bool:
    return bool(_SECRET.search(posixpath.basename(path)))


@lru_cache(maxsize=4096)
def _distinct_candidates(tree: ast.Module) -> list[tuple[str, bool]]:
    return list(dict.fromkeys(_candidates(tree)))


def _candidates(tree: ast.Module) -> Iterator[tuple[str, bool]]:
    """A bare word such as "docs" counts only where the code uses it as a path."""
    as_paths: set[ast.AST] = set()
    for node in ast.walk(tree):  # it yields a node before its children
        as_paths.update(_path_operands(node, node in as_paths))
        if not (isinstance(node, ast.Constant) and isinstance(text := node.value, str)):
            continue
        if len(text) > 255 or not text.isprintable():
            continue
        is_path = node in as_paths or text.startswith(("./", "../"))
        text = text.removeprefix("sqlite:///")
        if match := re.match(r"([^*{%]*/)[^/]*[*{%]", text):  # a pattern stands for its folder
            text, is_path = match[1], True
        if is_path or _FILE_NAME.fullmatch(text):
            yield text.lstrip("/") if node in as_paths else text, is_path
        if node in as_paths and "/" in text.strip("/") and not _FILE_NAME.fullmatch(text):
            yield text.rpartition("/")[0], True  # the rest of the name may be computed


def _path_operands(node: ast.AST, is_path: bool) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and (isinstance(node.op, ast.Div) or is_path):
        return [node.left, node.right]
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        return node.args if is_path or _TAKES_PATHS.fullmatch(name) else []
    if isinstance(node, ast.keyword):
        return [node.value] if _TAKES_PATHS.fullmatch(node.arg or "") else []
    if isinstance(node, ast.Assign):
        return [node.value] if _TAKES_PATHS.fullmatch(getattr(node.targets[0], "id", "")) else []
    if is_path and isinstance(node, ast.List | ast.Tuple | ast.JoinedStr):
        return node.values[:1] if isinstance(node, ast.JoinedStr) else node.elts
    return []
