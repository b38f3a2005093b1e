"""`Agent`: the declaration of a route in which a model picks the tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from pydantic import BaseModel


class Reasoning(TypedDict, total=False):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"]


class Retry(TypedDict, total=False):
    max_attempts: int
    base_delay_seconds: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    """Export one as `agent` from a route's `index.py`.

    Attributes:
        model: A model id, `"provider:model"`, or a LangChain chat model.
        system_prompt: Text, or a function (sync or async) of a `ToolContext` that returns it.
        provider: Needed when the model id does not imply one.
        description: What the agent is for.
        reasoning: How hard a reasoning model thinks. Other models ignore it.
        retry: For each model call. The default is 3 attempts, starting 1 second apart.
        recursion_limit: The most steps in one run (100). A model call is one, and so is a round of tools.
        model_options: Keyword arguments for the chat model, such as `temperature` or `base_url`.
        response_format: The answer is parsed into this model, as `structured_response` in the output.
    """

    model: str | BaseChatModel
    system_prompt: str | Callable[[Any], str | Awaitable[str]] = ""
    provider: str | None = None
    description: str | None = None
    reasoning: Reasoning | None = None
    retry: Retry | None = None
    recursion_limit: int | None = None
    model_options: Mapping[str, Any] | None = None
    response_format: type[BaseModel] | None = None
