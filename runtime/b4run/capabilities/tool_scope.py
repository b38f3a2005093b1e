"""`tools={"approve": ..., "constrain": ...}`: what must hold before a call runs."""

import copy
from collections.abc import Mapping
from typing import Any

from ..api.agent import ToolScope
from ..contract.codes import Code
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
