"""The app's mode and its configured rules."""

import os
from collections.abc import Sequence

from ..api.config import Permissions
from ..contract.codes import Code
from ..contract.tool_names import offered_name
from ..errors import B4Error

_MODES = ("interactive", "non-interactive", "bypass")
_VARIABLE = "B4_PERMISSIONS_MODE"


class Policy:
    def __init__(self, settings: Permissions | None) -> None:
        settings = settings or {}
        override = os.environ.get(_VARIABLE)
        self.mode = override or settings.get("mode") or "interactive"
        if self.mode not in _MODES:
            source = _VARIABLE if override else "permissions.mode"
            raise B4Error(f"{source} cannot be {self.mode!r}. Use one of: {', '.join(_MODES)}.", Code.CONFIG)
        self._allow = settings.get("allow") or {}
        self._deny = settings.get("deny") or {}

    def allowed(self, key: str) -> Sequence[str]:
        rules = self._allow.get(key, ())
        # A model calls a toolset's `math.add` by another name, and a rule may have either.
        return [*rules, *map(offered_name, rules)] if key == "tool" else rules

    def denied(self, key: str) -> Sequence[str]:
        return self._deny.get(key, ())
