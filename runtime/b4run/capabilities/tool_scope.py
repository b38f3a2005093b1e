"""`tools={"approve": ..., "constrain": ...}`: what must hold before a call runs."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from ..api.agent import ToolScope
from ..contract.capabilities import offered_name
from ..contract.codes import Code
from ..contract.scope import names_under
from ..errors import B4Error
from ..permissions import Terms
from .base import CallContext, Capability
from .predicates import Ruling, consult


class Guards(Capability):
    def __init__(self, scope: ToolScope) -> None:
        self._approve = scope.get("approve", ())
        self._terms = {each["tool"]: Terms.of(each) for each in self._approve if not isinstance(each, str)}
        self._constrain = scope.get("constrain", {})

    async def admit(self, arguments: Mapping[str, Any], ctx: CallContext) -> None:
        name = ctx.tool_name
        if name in self._constrain:
            subject = copy.deepcopy(dict(arguments))
            ruling = await consult(self._constrain[name], subject, ctx, f"`{name}` of {ctx.route_id}")
        else:
            ruling = Ruling("approve" if name in self._approve else "allow")
        if ruling.action == "deny":
            raise B4Error(f"the call of `{name}` was denied: {ruling.reason}", Code.PERMISSION_DENIED)
        terms = ruling.terms
        if listed := self._terms.get(name):  # a predicate can name other approvers, but not waive them
            terms = Terms(terms.by or listed.by, terms.always and listed.always, terms.reason)
        if listed or ruling.action == "approve":
            await ctx.gate.tool(name, ctx.arguments, terms)


def with_offered_names(scope: ToolScope, source: str) -> ToolScope:
    """Each entry of `approve` and `constrain` also stands under the name that the model calls."""
    for key in ("approve", "constrain"):
        names = names_under(scope, key)
        for name in filter(None, names):
            if (other := offered_name(name)) != name and other in names:
                message = f"`{name}` and `{other}` in `tools.{key}` are the same tool. Keep one entry."
                raise B4Error(f"{source}: {message}", Code.TOOL_SCOPE)
    approve, constrain = scope.get("approve", ()), scope.get("constrain", {})
    renamed: list[Any] = [
        offered_name(each) if isinstance(each, str) else {**each, "tool": offered_name(each["tool"])}
        for each in approve
    ]
    return {
        **scope,
        "approve": [*approve, *renamed],
        "constrain": {**constrain, **{offered_name(name): each for name, each in constrain.items()}},
    }


class OwnNameRules(Capability):
    """Applies a rule in `permissions.deny.tool` that has the tool's own name."""

    def __init__(self, own_name: Callable[[str], str]) -> None:
        self._own_name = own_name

    async def admit(self, arguments: Mapping[str, Any], ctx: CallContext) -> None:
        ctx.gate.check_tool(self._own_name(ctx.tool_name))
