"""One route's memory: what it declared, and the namespace that a caller has in it."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from ...api.memory import Memory, MemorySettings, ScopeContext
from ...contract.codes import Code
from ...contract.memory import OWN_DIMENSIONS
from ...errors import B4Error, describe
from ...memory import serialize_namespace
from ...memory.embedding import Embedder
from ...support.logs import log
from ...support.workers import call

_MAX_VALUE_CHARS = 256


@dataclass(frozen=True, kw_only=True)
class Collection:
    declared: Memory
    adapter: TypeAdapter[Any]  # of the schema
    identity: Sequence[str]
    workspace: str
    settings: MemorySettings
    embedder: Embedder

    @property
    def writes(self) -> str:
        return self.settings.get("writes", "candidate")

    @property
    def records_episodes(self) -> bool:
        return self.writes != "off" and self.settings.get("episodes", {}).get("enabled", False)

    async def namespace(self, context: ScopeContext) -> str:
        """Raises `B4Error` unless every declared dimension has a value."""
        values = {"workspace": self.workspace, "route": context.route_id}
        if needed := [name for name in self.declared.scope if name not in OWN_DIMENSIONS]:
            resolved = dict(await self._resolved(context)) if "resolve_scope" in self.settings else {}
            if "user" not in resolved and context.principal:
                resolved["user"] = context.principal.id
            elif "resolve_scope" not in self.settings:
                message = "This route's memories need a principal as their `user`. In `b4c run`, use `--as`."
                raise B4Error(message, Code.MEMORY_CONFIG)
            values |= {name: _dimension(name, resolved.get(name)) for name in needed}
        return serialize_namespace({name: values[name] for name in self.declared.scope})

    async def _resolved(self, context: ScopeContext) -> Mapping[str, Any]:
        try:
            resolved = await call(self.settings["resolve_scope"], context)
        except Exception as error:
            log.error("`memory.resolve_scope` raised for %s.", context.route_id, exc_info=error)
            raise _fault("failed." if context.principal else f"failed: {describe(error)}") from None
        if not isinstance(resolved, Mapping):
            raise _fault(f"returned a {type(resolved).__name__}, not a dict.")
        return resolved


def _dimension(name: str, value: object) -> str:
    if value is None or (isinstance(value, str) and not value.strip()):
        raise _fault(f"gave no value for the dimension `{name}`.")
    if isinstance(value, bool) or not isinstance(value, str | int | uuid.UUID):
        raise _fault(f"gave a {type(value).__name__} for `{name}`. Use a string, an integer or a UUID.")
    text = value if isinstance(value, str) else str(value)
    if len(text) > _MAX_VALUE_CHARS:
        raise _fault(f"gave more than {_MAX_VALUE_CHARS} characters for `{name}`.")
    return text


def _fault(what: str) -> B4Error:
    return B4Error(f"`memory.resolve_scope` {what}", Code.MEMORY_CONFIG)
