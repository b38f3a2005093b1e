"""The app's tools: functions and LangChain tools, behind one interface."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from ..contract.codes import Code
from ..contract.schemas import normalize
from ..errors import B4Error, describe
from ..spec import ToolSpec
from .injection import Invocation
from .langchain import adapt
from .tool import Failed, FunctionTool, Tool, WithArtifact

__all__ = ["Failed", "Invocation", "Tool", "WithArtifact", "load_tools"]


def load_tools(specs: Sequence[ToolSpec]) -> dict[str, Tool]:
    """Makes tools from the manifest, and supplies the schemas that the compiler deferred."""
    return {spec.name: _load(spec) for spec in specs}


def _load(spec: ToolSpec) -> Tool:
    if isinstance(spec.function, BaseTool):
        tool = adapt(spec.name, spec.schema, spec.function)
    elif callable(spec.function):
        tool = FunctionTool(spec.name, spec.schema, spec.function)
    else:
        message = f"`{spec.name}` is a {type(spec.function).__name__}, not a function or a LangChain tool."
        raise B4Error(f"{spec.source}: {message}", Code.TOOL_SHAPE)
    if spec.schema.get("deferred"):
        try:
            tool.schema = normalize(_described(tool.parameters.json_schema(), tool.schema))
        except Exception as error:
            message = f"the parameters of `{spec.name}` have no JSON schema: {describe(error)}"
            raise B4Error(f"{spec.source}: {message}", Code.TYPE) from error
        if isinstance(spec.function, BaseTool) and spec.function.description:
            tool.description = spec.function.description
        elif not tool.description:
            tool.description = _docstring(spec.function)
    return tool


def _described(schema: dict[str, Any], static: Mapping[str, Any]) -> dict[str, Any]:
    """Only the compiler reads docstrings. This comes before inlining, so it wins over a type's own text."""
    for name, known in static.get("properties", {}).items():
        derived = schema.get("properties", {}).get(name)
        if isinstance(derived, dict) and isinstance(known, Mapping) and "description" in known:
            derived.setdefault("description", known["description"])
    return schema


def _docstring(function: object) -> str:
    return (inspect.getdoc(function) or "") if inspect.isroutine(function) else ""
