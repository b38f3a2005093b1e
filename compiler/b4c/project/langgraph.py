"""The app's own `langgraph.json`. Only the `langgraph` target minds what is wrong with it."""

import json
import os
import posixpath
import re
from collections.abc import Collection
from typing import Any

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.discovery.texts import JSON_HINT, read_text
from b4c.discovery.tree import is_ignored
from b4c.names import LANGGRAPH_FILE, Places
from b4run.contract.codes import Code

from . import miscased

_LIMIT = 1024 * 1024
_MAX_DEPTH = 50
_KEYS = ("graphs", "dependencies", "env", "python_version", "auth", "http", "store", "checkpointer")


def read_settings(root: str, file: str) -> dict[str, Any] | Diagnostic:
    faults: list[Diagnostic] = []
    text = read_text(root, file, _LIMIT, Code.PROJECT_FILE, faults)
    if text is None:
        return faults[0]
    try:
        settings = json.loads(text)
        plain = json.dumps(settings, indent=1, allow_nan=False, ensure_ascii=False)
        plain.encode()  # a lone surrogate can be no file's name or text
        if not isinstance(settings, dict) or "\n" + " " * _MAX_DEPTH in plain:
            raise ValueError(f"it must be an object, nested less than {_MAX_DEPTH} deep")
    except (ValueError, RecursionError) as error:
        message = f"this is not usable JSON: {getattr(error, 'msg', error)}"
        line, column = getattr(error, "lineno", 0), getattr(error, "colno", 0)
        return Diagnostic(Code.PROJECT_FILE, message, file, JSON_HINT, (), line, column)
    # LangGraph would ignore such a key, and `Auth` would leave its server open.
    for key in settings:
        if (meant := key.strip().lower()) != key and meant in _KEYS:
            return Diagnostic(
                Code.PROJECT_FILE, f"there is no key {key!r}", file, f"Spell it `{meant}`.", (key,)
            )
    return settings


def read_langgraph_file(root: str, places: Places, modules: Collection[str]) -> ir.LangGraphFile | None:
    if fault := next(miscased(root, LANGGRAPH_FILE), None):
        return ir.LangGraphFile(fault=fault)
    if not os.path.isfile(f"{root}/{LANGGRAPH_FILE}"):
        return None
    settings = read_settings(root, LANGGRAPH_FILE)
    if isinstance(settings, Diagnostic):
        return ir.LangGraphFile(fault=settings)
    from .auth_handlers import read_auth  # few apps have this file
    from .copied_code import check_copied

    code = {}
    for named in re.findall(r'"([^":]+):\w+"', json.dumps(settings | {"graphs": {}}, ensure_ascii=False)):
        if not named.endswith(".py"):
            named = named.replace(".", "/") + ".py"  # a module's dotted name
        path = posixpath.normpath(named)
        inside = os.path.realpath(os.path.join(root, path)) == f"{root}/{path}"
        if (
            inside
            and os.path.isfile(f"{root}/{path}")
            and not (places.import_root(path) is not None or is_ignored(path))
        ):
            with open(f"{root}/{path}", "rb") as file:
                code[path] = file.read()
    found = (fault for path in sorted(code) for fault in check_copied(root, path, code[path], code, places))
    plain = json.dumps(settings, indent=1)
    reference = settings["auth"].get("path") if isinstance(settings.get("auth"), dict) else None
    auth = read_auth(root, reference, places, modules) if isinstance(reference, str) else None
    return ir.LangGraphFile(plain, tuple(sorted(code.items())), code_faults=tuple(found), auth=auth)
