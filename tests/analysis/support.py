"""Runs the analyzer in this process, and pydantic beside it."""

import importlib
import json
import sys
import warnings
from contextlib import contextmanager

from pydantic import TypeAdapter

from b4c.analysis.analyzer import Analyzer
from b4c.analysis.report import Unit
from b4run.contract.schemas import normalize


def analyzer_for(root, newer_python=None):
    files = frozenset(path.relative_to(root).as_posix() for path in root.rglob("*.py"))
    return Analyzer(str(root), files, newer_python)


def analyze(app, role, file):
    return analyzer_for(app.root).analyze(Unit(role, file))


def schema_of(report):
    return json.loads(report.value.parameters.json)


def codes(report):
    return [diagnostic.code.name for diagnostic in report.diagnostics]


@contextmanager
def importable(root):
    """Lets this process import the app's modules, and forgets them afterwards."""
    source = str(root / "src")
    tops = {path.stem for path in (root / "src").iterdir()} - sys.modules.keys()
    sys.path.insert(0, source)
    importlib.invalidate_caches()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        sys.path.remove(source)
        for name in [name for name in sys.modules if name.partition(".")[0] in tops]:
            del sys.modules[name]


def pydantic_schema(module, name):
    return normalize(TypeAdapter(getattr(importlib.import_module(module), name)).json_schema())


def comparable(schema):
    """`typing` caches `List[A | B]` as `List[B | A]`, so the order of choices depends on what ran before."""
    if isinstance(schema, list):
        return [comparable(item) for item in schema]
    if not isinstance(schema, dict):
        return (schema,) if isinstance(schema, bool) else schema  # or else `True == 1`
    result = {key: comparable(value) for key, value in schema.items()}
    for key in ("anyOf", "oneOf", "enum"):
        if isinstance(result.get(key), list):
            result[key].sort(key=lambda item: json.dumps(item, sort_keys=True))
    if isinstance(result.get("properties"), dict):
        result["order"] = list(result["properties"])
    return result
