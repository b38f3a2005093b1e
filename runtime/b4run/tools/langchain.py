"""LangChain's tools."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel

from ..support.workers import call
from .annotations import is_class
from .injection import Filler, Invocation, filler_for
from .parameters import ModelParameters, Parameters, SchemaParameters
from .tool import Failed, FunctionTool, Tool, WithArtifact


def adapt(name: str, schema: Mapping[str, Any], tool: BaseTool) -> Tool:
    adapted = (
        DecoratedTool(name, schema, tool) if type(tool) is StructuredTool else ClassTool(name, schema, tool)
    )
    adapted.ends_turn, adapted.original = tool.return_direct, tool
    return adapted


class DecoratedTool(FunctionTool):
    """`@tool`. Its function is called like any other: LangChain would turn the result into text first."""

    def __init__(self, name: str, schema: Mapping[str, Any], tool: StructuredTool) -> None:
        function: Any = tool.coroutine or tool.func
        super().__init__(name, schema, function)
        self._tool = tool

    def make_fillers(self) -> dict[str, Filler]:
        fillers = {**_field_fillers(self._tool.args_schema), **super().make_fillers()}
        if any(each.name == "callbacks" for each in self.signature) and "callbacks" not in self._tool.args:
            fillers["callbacks"] = lambda invocation: invocation.config.get("callbacks")
        return fillers

    def make_parameters(self) -> Parameters:
        declared: Any = self._tool.args_schema
        if isinstance(declared, dict):
            return SchemaParameters(declared, then=super().make_parameters())
        if is_class(declared, BaseModel) and not declared.__module__.startswith("langchain_core."):
            return ModelParameters(declared, hidden=self.fillers)
        return super().make_parameters()  # LangChain made the schema from the signature

    async def call(self, values: Mapping[str, Any], invocation: Invocation) -> Any:
        try:
            result = await super().call(values, invocation)
        except ToolException as error:
            if not (handler := self._tool.handle_tool_error):
                raise
            return Failed(handler(error) if callable(handler) else str(error) if handler is True else handler)
        return WithArtifact(*result) if self._tool.response_format == "content_and_artifact" else result


class ClassTool(Tool):
    """Any other `BaseTool`, which runs itself."""

    def __init__(self, name: str, schema: Mapping[str, Any], tool: BaseTool) -> None:
        super().__init__(name, schema)
        self._tool = tool

    @cached_property
    def _model(self) -> Any:
        """Its pydantic 2 schema, if it has one. `Tool`, which takes one string, has none."""
        declared = self._tool.args_schema
        if declared is None and not hasattr(self._tool, "func"):
            return self._tool.get_input_schema()
        return declared if is_class(declared, BaseModel) else None

    def make_parameters(self) -> Parameters:
        if self._model:
            return ModelParameters(self._model, hidden=_field_fillers(self._model))
        return SchemaParameters(convert_to_openai_function(self._tool).get("parameters", {}))

    async def call(self, values: Mapping[str, Any], invocation: Invocation) -> Any:
        # It validates the arguments again itself, so it gets them as they were given.
        injected = {name: fill(invocation) for name, fill in _field_fillers(self._model).items()}
        given: Any = {**invocation.arguments, **injected}
        # Only a whole tool call brings back an artifact or a status, but it turns the result into text.
        if injected or self._tool.handle_tool_error or self._tool.response_format != "content":
            given = ToolCall(type="tool_call", id=invocation.context.tool_call_id, name=self.name, args=given)
        return await call(self._tool.ainvoke, given, invocation.config)


def _field_fillers(model: Any) -> dict[str, Filler]:
    fields = get_all_basemodel_annotations(model) if is_class(model, BaseModel) else {}
    return {name: filler for name, annotation in fields.items() if (filler := filler_for(annotation))}
