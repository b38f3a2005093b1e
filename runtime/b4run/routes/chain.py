"""Checks a chain's input against the prompt templates that get it as the client sent it."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.prompts import BasePromptTemplate, MessagesPlaceholder
from langchain_core.runnables import (
    RunnableAssign,
    RunnableBinding,
    RunnableParallel,
    RunnableSequence,
)
from langchain_core.runnables.retry import RunnableRetry

from ..errors import InvalidValues


def check_chain_input(chain: Any, input: Any) -> None:
    """Raises `InvalidValues`."""
    if issues := dict(_issues(chain, input, frozenset())):
        raise InvalidValues(issues.items())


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
