"""The `task` tool: an agent hands work to another, as far as its delegation policy lets it."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from ..api.agent import Delegation, DelegationRule
from ..contract.capabilities import TASK
from ..contract.codes import Code
from ..contract.delegation import MAX_DEPTH
from ..errors import B4Error
from ..permissions import Terms
from .base import BuiltIn, CallContext, Capability
from .predicates import Ruling, consult

_GUIDE = (
    "Hand a piece of work to one of these with `task`. It sees only the `input` that you write, "
    "and you get its final answer."
)


class Subagent(NamedTuple):
    name: str  # as this parent knows it
    route_id: str
    description: str | None


Dispatch = Callable[[Subagent, str, CallContext], Awaitable[str]]


class _Request(dict[str, str]):
    """A predicate's first argument: `request.input`, or `request["input"]` as for a tool's arguments."""

    @property
    def input(self) -> str:
        return self["input"]


class Subagents(Capability):
    def __init__(
        self,
        children: Collection[Subagent],
        delegation: Delegation,
        dispatch: Dispatch,
        has_begun: Callable[[], Awaitable[bool]],
    ) -> None:
        self._has_begun = has_begun  # whether the current call's child has a checkpoint
        self._children = {child.name: child for child in sorted(children, key=lambda child: child.name)}
        self._delegation, self._dispatch = delegation, dispatch
        self._listed = names = [name for name in self._children if self._rule(name)["action"] != "deny"]

        # The enum guides the model. Another name still gets as far as a coded refusal.
        async def task(
            subagent: Annotated[str, Field(json_schema_extra={"enum": [*names]})],
            input: Annotated[str, Field(description="The whole task, with all that it needs to know.")],
            ctx: CallContext,
        ) -> str:
            return await self._dispatch(await self._permitted(subagent, input, ctx), input, ctx)

        self.tools = (BuiltIn(TASK, task),) if names else ()

    async def prompt(self, state: Mapping[str, Any], offered: Collection[str]) -> str:
        described = (
            (name, self._children[name].description or "No description provided.") for name in self._listed
        )
        listed = "\n".join(f"- **{name}** - {' '.join(text.split())}" for name, text in described)
        return f"# Subagents\n\n{_GUIDE}\n\n{listed}" if listed else ""

    def _rule(self, name: str) -> DelegationRule:
        return self._delegation.get("rules", {}).get(name) or {
            "action": self._delegation.get("default", "allow")
        }

    async def _permitted(self, name: str, input: str, ctx: CallContext) -> Subagent:
        if (child := self._children.get(name)) is None:
            message = f"there is no subagent named {name[:100]!r}. Use one of: {', '.join(self._listed)}."
            raise B4Error(message, Code.SUBAGENT_UNAVAILABLE)
        if ctx.depth >= MAX_DEPTH:
            message = f"subagents can be nested to a depth of {MAX_DEPTH}, and no further. Do this yourself."
            raise B4Error(message, Code.SUBAGENT_UNAVAILABLE)
        ctx.gate.check_subagent(ctx.route_id, name)
        rule = self._rule(name)
        if rule["action"] == "constrain":
            if await self._has_begun():  # this is a replay after a pause, and it was admitted before
                return child
            shared = ("route_id", "thread_id", "params", "middleware", "principal", "state", "cancelled")
            context = SimpleNamespace(
                parent_route_id=ctx.route_id,
                subagent_name=name,
                subagent_route_id=child.route_id,
                **{field: getattr(ctx, field) for field in shared},
            )
            ruling = await consult(
                rule["predicate"], _Request(input=input), context, f"`{name}` of {ctx.route_id}"
            )
        else:
            ruling = Ruling(rule["action"], rule.get("reason"), Terms(reason=rule.get("reason")))
        if ruling.action == "deny":
            reason = ruling.reason or "the delegation policy does not allow it"
            raise B4Error(f"the subagent `{name}` was not started: {reason}", Code.DISPATCH_DENIED)
        if ruling.action == "approve" or ctx.was_asked("subagent"):
            await ctx.gate.subagent(
                parent_route_id=ctx.route_id,
                name=name,
                route_id=child.route_id,
                input=input,
                terms=ruling.terms,
            )
        return child
