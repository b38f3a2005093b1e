"""`wrap_model_call`: the chain of hooks."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage
from langgraph.types import Command

from ....errors import B4Error
from .stack import Handler, Hook


async def through(
    hooks: Sequence[Hook], innermost: Handler, request: ModelRequest[Any]
) -> tuple[ModelResponse[Any], list[Command[Any]]]:
    """The response, and the commands that came with it, innermost first. A retry drops the earlier ones."""
    if not hooks:
        return await innermost(request), []
    commands: list[Command[Any]] = []

    async def handler(changed: ModelRequest[Any]) -> ModelResponse[Any]:
        commands.clear()
        response, commands[:] = await through(hooks[1:], innermost, changed)
        return response

    result = await hooks[0].wrap(request, handler)
    if isinstance(result, ExtendedModelResponse):
        commands += [result.command] if result.command else []
        result = result.model_response
    if isinstance(result, AIMessage):
        result = ModelResponse([result])
    if not isinstance(result, ModelResponse):
        raise B4Error(
            f"`{hooks[0].name}` returned a {type(result).__name__}, not a ModelResponse or an AIMessage."
        )
    return result, commands
