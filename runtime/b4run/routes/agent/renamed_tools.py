"""Keeps the guards on a toolset's tool that the model knows by another name."""

from collections.abc import Callable, Mapping
from typing import Any

from ...api.agent import ToolScope
from ...capabilities.base import CallContext, Capability
from ...contract.codes import Code
from ...contract.scope import names_under
from ...contract.tool_names import offered_name
from ...errors import B4Error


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
