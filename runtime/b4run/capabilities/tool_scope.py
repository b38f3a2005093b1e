"""`tools={"approve": ..., "constrain": ...}`: what must hold before a call runs."""

import copy
from collections.abc import Mapping
from typing import Any

from ..agent import ToolScope
from ..contract.codes import Code
from ..errors import B4Error
from .base import CallContext, Capability
from .predicates import Ruling, consult


class Guards(Capability):
    def __init__(self, scope: ToolScope) -> None:
        self._approve = scope.get("approve", ())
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
        if ruling.action == "approve":
            await ctx.gate.tool(name, ctx.arguments)
