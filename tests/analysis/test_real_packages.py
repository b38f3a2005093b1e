"""Static schemas against pydantic's, on the classes of packages from PyPI."""

import dataclasses
import enum
import importlib
import importlib.util
import inspect
import shutil
import warnings
from pathlib import Path

import pytest
from pydantic import BaseModel, TypeAdapter
from typing_extensions import is_typeddict

from b4c.analysis.report import Unit
from b4run.contract.schemas import normalize

from .support import analyzer_for, comparable, schema_of

# The modules to take classes from, and how many of those must come out static.
PACKAGES = {
    "ollama": (["ollama._types"], 35),
    "langsmith": (["langsmith.schemas"], 60),
    "langchain_protocol": (["langchain_protocol.protocol"], 100),
    "anthropic": (["anthropic.types"], 100),
}


def classes_of(module):
    for name, cls in sorted(vars(importlib.import_module(module)).items()):
        if inspect.isclass(cls) and cls.__module__.startswith(module.partition(".")[0]):
            record = is_typeddict(cls) or dataclasses.is_dataclass(cls)
            if (record or issubclass(cls, BaseModel | enum.Enum)) and name == cls.__name__:
                yield cls


def expected_schema(cls):
    def tool(value): ...

    tool.__annotations__ = {"value": cls}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return normalize(TypeAdapter(tool).json_schema())


@pytest.mark.parametrize("package", PACKAGES)
def test_classes_of_a_real_package(make_app, package):
    modules, floor = PACKAGES[package]
    classes = [cls for module in modules for cls in classes_of(module)]
    if package == "anthropic":  # its models share a base with a conditional body, so all are deferred
        classes = [cls for cls in classes if is_typeddict(cls)]
    source = "from {0.__module__} import {0.__name__} as C\ndef t{1}(value: C): ..."
    app = make_app({f"src/tools/t{n}.py": source.format(cls, n) for n, cls in enumerate(classes)})
    installed = Path(importlib.util.find_spec(package).origin).parent
    shutil.copytree(installed, app.root / "src" / package, ignore=shutil.ignore_patterns("__pycache__"))
    analyzer = analyzer_for(app.root)
    equal, deferred, wrong = 0, 0, []
    for number, cls in enumerate(classes):
        report = analyzer.analyze(Unit("tool", f"src/tools/t{number}.py"))
        if report.value and report.value.parameters.deferred:
            deferred += 1
            continue
        try:
            expected = expected_schema(cls)
        except Exception:
            continue  # such as `typing.TypedDict` before Python 3.12
        if report.value and comparable(schema_of(report)) == comparable(expected):
            equal += 1
        else:
            wrong.append(cls.__name__)
    print(f"{package}: {equal} equal, {deferred} deferred, of {len(classes)}")
    assert wrong == []
    assert equal >= floor
