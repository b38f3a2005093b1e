"""The app's mode and its configured rules."""

import os
from collections.abc import Mapping, Sequence

from ..config import Permissions
from ..contract.codes import Code
from ..errors import B4Error

_MODES = ("interactive", "non-interactive", "bypass")
_VARIABLE = "B4_PERMISSIONS_MODE"
_PATH_KEYS = ("readFile", "writeFile", "listDir")


class Policy:
    def __init__(self, settings: Permissions | None) -> None:
        settings = settings or {}
        override = os.environ.get(_VARIABLE)
        self.mode = override or settings.get("mode") or "interactive"
        if self.mode not in _MODES:
            source = _VARIABLE if override else "permissions.mode"
            raise B4Error(f"{source} cannot be {self.mode!r}. Use one of: {', '.join(_MODES)}.", Code.CONFIG)
        self._allow = _checked("allow", settings.get("allow") or {})
        self._deny = _checked("deny", settings.get("deny") or {})

    def allowed(self, key: str) -> Sequence[str]:
        return self._allow.get(key, ())

    def denied(self, key: str) -> Sequence[str]:
        return self._deny.get(key, ())


def _checked(name: str, rules: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """A deny rule that could never match would leave its author thinking that it protects something."""
    for key, patterns in rules.items():
        where = f"permissions.{name}.{key}"
        if isinstance(patterns, str):
            raise B4Error(f"{where} must be a list of strings.", Code.CONFIG)
        for pattern in patterns if key in _PATH_KEYS else ():
            if not os.path.isabs(pattern):
                raise B4Error(
                    f"{where} has {pattern!r}, which is not an absolute path. "
                    "Path rules apply only outside the workspace.",
                    Code.CONFIG,
                )
    return {key: tuple(patterns) for key, patterns in rules.items()}
