"""A `chain` route: a LangChain Runnable, whose input is checked against its prompt templates."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.prompts import BasePromptTemplate, MessagesPlaceholder
from langchain_core.runnables import (
    Runnable,
    RunnableAssign,
    RunnableBinding,
    RunnableConfig,
    RunnableParallel,
    RunnableSequence,
)
from langchain_core.runnables.retry import RunnableRetry

from ..contract.codes import Code
from ..errors import B4Error, InvalidValues
from ..spec import RouteSpec
from ..support.workers import call
from .params import with_params
from .program import Graph
from .services import Services
from .workflow import FunctionProgram


class ChainProgram(FunctionProgram):
    relays_models = True

    def __init__(self, route: RouteSpec, services: Services) -> None:
        super().__init__(route, services)
        if not isinstance(route.entry, Runnable):
            message = f"`chain` must be a LangChain Runnable, not a {type(route.entry).__name__}."
            raise B4Error(f"{route.source}: {message}", Code.ENTRY_SHAPE)
        self._chain = route.entry

    async def accept(
        self, graph: Graph, config: RunnableConfig, input: Any, params: Mapping[str, Any]
    ) -> Any:
        if issues := dict(_issues(self._chain, with_params(input, params), frozenset())):
            raise InvalidValues(issues.items())
        return await super().accept(graph, config, input, params)

    async def invoke(self, input: Any, params: Mapping[str, Any], config: RunnableConfig) -> Any:
        return await call(self._chain.ainvoke, input, config)


def _issues(step: Any, input: Any, assigned: frozenset[str]) -> Iterator[tuple[str, str]]:
    if isinstance(step, RunnableSequence):
        for each in step.steps:
            yield from _issues(each, input, assigned)
            if not isinstance(each, RunnableAssign):  # which passes the input on, with more keys
                break
            assigned = assigned.union(each.mapper.steps__)
    elif isinstance(step, RunnableBinding | RunnableRetry):
        yield from _issues(step.bound, input, assigned)
    elif isinstance(step, RunnableParallel):
        for each in step.steps__.values():
            yield from _issues(each, input, assigned)
    elif isinstance(step, RunnableAssign):
        if isinstance(input, dict):
            yield from _issues(step.mapper, input, assigned)
        else:
            yield "input", "Must be an object"
    elif isinstance(step, BasePromptTemplate):
        yield from _prompt_issues(step, input, assigned)


def _prompt_issues(prompt: Any, input: Any, assigned: frozenset[str]) -> Iterator[tuple[str, str]]:
    if not isinstance(input, dict):
        if len(prompt.input_variables) != 1:
            yield "input", "Must be an object"
            return
        input = {prompt.input_variables[0]: input}
    for name in prompt.input_variables:
        if name not in input and name not in assigned:
            yield name, "Field required"
    for part in getattr(prompt, "messages", ()):
        if isinstance(part, MessagesPlaceholder) and part.variable_name in input.keys() - assigned:
            yield from _message_issues(part.variable_name, input[part.variable_name])


def _message_issues(name: str, given: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(given, list):
        yield name, "Must be an array of messages"
        return
    for index, item in enumerate(given):
        try:
            convert_to_messages([item])
        except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError):
            yield f"{name}.{index}", 'Must be a message such as {"role": "user", "content": "Hello"}'
