"""`Agent`: the declaration of a route in which a model picks the tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from pydantic import BaseModel


class Reasoning(TypedDict, total=False):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"]


class Retry(TypedDict, total=False):
    max_attempts: int
    base_delay_seconds: float


class Approval(TypedDict, total=False):
    approve: Required[Literal[True]]
    reason: str
    by: Sequence[str]
    always: bool


class ToolApproval(TypedDict, total=False):
    tool: Required[str]
    by: Sequence[str]  # roles, of which the approver needs one; the requester never counts
    always: bool  # whether that answer is offered; never with `by`


Verdict = bool | str | Approval
"""`True` allows, a string denies with that reason, and `{"approve": True}` asks. Anything else denies."""

Predicate = Callable[[Any, Any], Verdict | Awaitable[Verdict]]


class ToolScope(TypedDict, total=False):
    allow: Sequence[str]
    deny: Sequence[str]
    approve: Sequence[str | ToolApproval]
    constrain: Mapping[str, Predicate]


class DelegationRule(TypedDict, total=False):
    action: Required[Literal["allow", "deny", "approve", "constrain"]]
    reason: str
    predicate: Predicate


class Delegation(TypedDict, total=False):
    default: Literal["allow", "deny", "approve"]
    rules: Mapping[str, DelegationRule]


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
        fallback: Models to try in order, once the retries are spent or the provider is down.
        recursion_limit: The most steps in one run (100). A model call is one, and so is a round of tools.
        model_options: Keyword arguments for the chat model, such as `temperature` or `base_url`.
        response_format: The answer is parsed into this model, as `structured_response` in the output.
        tools: Which tools the model is offered, and which need a person's approval or pass a predicate.
        subagents: Other routes' agents, by the names that this one's model knows them by.
        delegation: Which subagents it may start.
        agent_middleware: LangChain's agent middleware, in the order that `create_agent` takes it.
    """

    model: str | BaseChatModel
    system_prompt: str | Callable[[Any], str | Awaitable[str]] = ""
    provider: str | None = None
    description: str | None = None
    reasoning: Reasoning | None = None
    retry: Retry | None = None
    fallback: Sequence[str | BaseChatModel] | None = None
    recursion_limit: int | None = None
    model_options: Mapping[str, Any] | None = None
    response_format: type[BaseModel] | None = None
    tools: ToolScope | None = None
    subagents: Mapping[str, Agent] | None = None
    delegation: Delegation | None = None
    agent_middleware: Sequence[Any] | None = None  # not every app installs `langchain`, which has the type
