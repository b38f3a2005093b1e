"""`Agent`: the declaration of a route in which a model picks the tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from pydantic import BaseModel


class Reasoning(TypedDict, total=False):
    """How hard a reasoning model thinks.

    Attributes:
        effort: A model that has other levels gets its nearest, and one that is not known to take any gets
            none. The default is the model's own.
    """

    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"]


class Retry(TypedDict, total=False):
    """How each model call is retried. The providers' own retries are off.

    Attributes:
        max_attempts: The most tries, including the first. The default is 3.
        base_delay_seconds: The first delay, 1 by default. It doubles up to 10 seconds, with jitter. A longer
            delay that the provider asks for wins, and one of over 60 seconds ends the attempts.
    """

    max_attempts: int
    base_delay_seconds: float


class Approval(TypedDict, total=False):
    """What a predicate returns to have a person decide.

    Attributes:
        approve: Always `True`.
        reason: Why the call needs approval, which the person is shown.
        by: Roles, of which the approver needs one. The requester never counts.
        always: Whether the answer `always` is offered. It never is with `by`.
    """

    approve: Required[Literal[True]]
    reason: str
    by: Sequence[str]
    always: bool


class ToolApproval(TypedDict, total=False):
    """An entry of `approve` that says who may approve a tool's calls, and how.

    Attributes:
        tool: The tool's name.
        by: Roles, of which the approver needs one. The requester never counts.
        always: Whether the answer `always` is offered. It never is with `by`.
    """

    tool: Required[str]
    by: Sequence[str]
    always: bool


Verdict = bool | str | Approval
"""`True` allows, a string denies with that reason, and `{"approve": True}` asks. Anything else denies."""

Predicate = Callable[[Any, Any], Verdict | Awaitable[Verdict]]


class ToolScope(TypedDict, total=False):
    """Which tools an agent has, and what guards their calls.

    Attributes:
        allow: The built-in tools that a subagent gets, which it otherwise lacks. It hides no other tool.
        deny: Tools that the model is not offered, even if `allow` names them.
        approve: Tools whose calls wait for a person's answer.
        constrain: By a tool's name, a sync or async function of `(args, ctx)` that judges each call. `True`
            allows it, a string denies it with that reason, and an `Approval` asks a person. Anything else
            denies it.
    """

    allow: Sequence[str]
    deny: Sequence[str]
    approve: Sequence[str | ToolApproval]
    constrain: Mapping[str, Predicate]


class DelegationRule(TypedDict, total=False):
    """Whether an agent may start one subagent.

    Attributes:
        action: `allow` starts it, and `deny` hides it from the model. `approve` waits for a person, whose
            `always` covers only this parent and this name. `constrain` asks `predicate`.
        reason: Why it is denied or needs approval.
        predicate: A function of `(request, ctx)` that answers as a tool's constraint does. `request.input` is
            the task. `ctx` has `parent_route_id`, `subagent_name`, `subagent_route_id`, `thread_id`,
            `params`, `principal`, `middleware`, `state` and `cancelled`.
    """

    action: Required[Literal["allow", "deny", "approve", "constrain"]]
    reason: str
    predicate: Predicate


class Delegation(TypedDict, total=False):
    """Which subagents an agent may start.

    Attributes:
        default: The action for a subagent that has no rule. It is `allow` if left out.
        rules: The rules, by the keys of `Agent.subagents`.
    """

    default: Literal["allow", "deny", "approve"]
    rules: Mapping[str, DelegationRule]


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    """A route in which a model picks the tools. Export one as `agent` from the route's `index.py`.

    Attributes:
        model: A model id, `"provider:model"`, or a LangChain chat model. `provider`, `model_options` and
            `reasoning` do not apply to an instance.
        system_prompt: Text, or a sync or async function of a `ToolContext` that is called before each model
            call.
        provider: Needed when the model id does not imply one.
        description: What the agent is for. A parent's model reads it to choose a subagent.
        reasoning: How hard a reasoning model thinks. Other models ignore it.
        retry: For each model call. The default is 3 attempts, starting 1 second apart.
        fallback: Models to try in order, once the retries are spent or the provider refuses the account. An
            id with no prefix goes to `provider`, or else to the provider that it implies, or else to that of
            `model`. Each gets `reasoning` and `retry`. It gets `model_options`, which can hold a key, only if
            the service is the same, and never an `azure_deployment`. For other options, list an instance.
        recursion_limit: The most steps in one run (100). A model call is one, and so is a round of tools.
        model_options: Keyword arguments for the chat model's class, such as `temperature`, `base_url` or
            `timeout`, in the units that the class uses.
        response_format: The answer is parsed into this model, as `structured_response` in the output.
        tools: Which tools the model is offered, and which need a person's approval or pass a predicate.
        subagents: Other routes' agents, by the names that this one's model knows them by. A name here
            replaces that of the child's folder.
        delegation: Which subagents it may start.
        agent_middleware: LangChain's agent middleware, in the order that `create_agent` takes it. The bundle
            then requires `langchain`.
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
