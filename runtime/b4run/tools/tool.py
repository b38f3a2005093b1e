"""Calls a tool."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.runnables.config import get_async_callback_manager_for_config

from ..support.steps import has_other_handlers
from ..support.workers import call
from .annotations import parameter_type
from .injection import Filler, Invocation, filler_for
from .parameters import Parameters, SignatureParameters
from .sync_calls import SyncCall


class Failed(NamedTuple):
    """An error result in the tool's own words."""

    content: Any


class WithArtifact(NamedTuple):
    """A result, and something for the client that the model does not see."""

    content: Any
    artifact: Any


# Set only by the test kit. It gives the call to make in a tool's place, or None to leave the tool alone.
Substitute = Callable[["Tool", Mapping[str, Any], Invocation], Awaitable[Any] | None]
substitute: ContextVar[Substitute | None] = ContextVar("b4_substitute", default=None)


class Tool(ABC):
    ends_turn = False  # whether its result is the agent's answer
    original: Any = None  # the LangChain tool that it was made from
    stand_in: Any = None  # see `stand_in.py`

    def __init__(self, name: str, schema: Mapping[str, Any]) -> None:
        self.name = name
        self.description: str = schema.get("description") or ""
        self.schema: Mapping[str, Any] = schema.get("parameters") or {"type": "object", "properties": {}}

    @cached_property
    def parameters(self) -> Parameters:
        """Built at the first call, so that an app with hundreds of tools starts fast."""
        return self.make_parameters()

    def offer(self) -> dict[str, Any]:
        """In OpenAI's format, which every LangChain integration takes."""
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}

    def run(self, values: Mapping[str, Any], invocation: Invocation) -> Awaitable[Any]:
        """`call`, unless a test has mocked the tool."""
        if (choose := substitute.get()) and (mocked := choose(self, values, invocation)):
            return mocked
        return self.call(values, invocation)

    @abstractmethod
    def make_parameters(self) -> Parameters: ...

    @abstractmethod
    async def call(self, values: Mapping[str, Any], invocation: Invocation) -> Any:
        """`values` come from `parameters`."""


class FunctionTool(Tool):
    def __init__(self, name: str, schema: Mapping[str, Any], function: Callable[..., Any]) -> None:
        super().__init__(name, schema)
        self._function = function

    @cached_property
    def signature(self) -> list[inspect.Parameter]:
        every = inspect.signature(self._function).parameters.values()
        return [
            each.replace(annotation=parameter_type(self._function, each))
            for each in every
            if each.kind is not each.VAR_POSITIONAL
        ]

    @cached_property
    def fillers(self) -> dict[str, Filler]:
        return self.make_fillers()

    def make_fillers(self) -> dict[str, Filler]:
        return {each.name: filler for each in self.signature if (filler := filler_for(each.annotation))}

    def make_parameters(self) -> Parameters:
        return SignatureParameters([each for each in self.signature if each.name not in self.fillers])

    async def call(self, values: Mapping[str, Any], invocation: Invocation) -> Any:
        perform: Callable[..., Awaitable[Any]] = call
        if not inspect.iscoroutinefunction(self._function):
            sync_call = SyncCall(invocation)
            perform, invocation = sync_call.run, sync_call.invocation
        kwargs = {**values, **{name: fill(invocation) for name, fill in self.fillers.items()}}
        args = [kwargs.pop(each.name) for each in self.signature if each.kind is each.POSITIONAL_ONLY]
        if not has_other_handlers(invocation.config):
            return await perform(self._function, *args, **kwargs)
        trace = await get_async_callback_manager_for_config(invocation.config).on_tool_start(
            {"name": self.name, "description": self.description},
            str(invocation.arguments),
            name=self.name,
            inputs=dict(invocation.arguments),
            tool_call_id=invocation.context.tool_call_id,
        )
        try:
            result = await perform(self._function, *args, **kwargs)
        except BaseException as error:
            await trace.on_tool_error(error)
            raise
        await trace.on_tool_end(result)
        return result
