"""Checks a file outside `src` that `langgraph.json` names. It is copied alone."""

import ast
import os
import sys
import warnings
from collections.abc import Collection, Iterator
from importlib.util import decode_source

from b4c.analysis.report import Import
from b4c.analysis.syntax.survey import ChainTooLong, Survey
from b4c.diagnostics import Diagnostic
from b4c.names import CONFIG_FILE, SOURCE_ROOT, WORKSPACE, Places
from b4run.contract.codes import Code


def check_copied(
    root: str, path: str, content: bytes, copied: Collection[str], places: Places
) -> Iterator[Diagnostic]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            text = decode_source(content)
            imports = Survey(ast.parse(text), text).imports
            compile(text, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError, ChainTooLong) as error:
        message = f"syntax error: {getattr(error, 'msg', 'this cannot be read as Python')}"
        line, column = getattr(error, "lineno", 0) or 1, getattr(error, "offset", 0) or 1
        yield Diagnostic(
            Code.UNREADABLE, message, path, "Fix the syntax here, or just before.", (), line, column
        )
        return
    for each in imports:
        if each.optional or (not each.level and each.module.partition(".")[0] in places.top_modules):
            continue
        if not each.level and each.module.partition(".")[0] == SOURCE_ROOT:
            message = f"`{SOURCE_ROOT}` is the import root, not a package"
            hint = f"Leave it out: `from {each.module.partition('.')[2] or 'lib'} import ...`."
        elif (needed := _local_file(root, path, each)) and needed not in (*copied, CONFIG_FILE):
            message = f"`{needed}` lies outside `{SOURCE_ROOT}`, so it is not bundled"
            hint = f"Move it into `{SOURCE_ROOT}`, or list it in `Config(include=[...])`."
        else:
            continue
        yield Diagnostic(Code.IMPORT, message, path, hint, (), each.line, each.column)


def _local_file(root: str, importer: str, found: Import) -> str | None:
    steps = found.module.split(".") if found.module else []
    if found.level:
        steps = importer.split("/")[: -found.level] + steps
    elif steps[0] in (*sys.stdlib_module_names, WORKSPACE) or any(
        os.path.exists(f"{root}/{SOURCE_ROOT}/{steps[0]}{ending}") for ending in ("", ".py")
    ):
        return None
    paths = ("/".join([*steps, found.name or ""]), "/".join(steps))
    files = (
        path + ending for path in paths for ending in (".py", "/__init__.py") if path and path[-1] != "/"
    )
    return next((file for file in files if os.path.isfile(f"{root}/{file}")), None)
