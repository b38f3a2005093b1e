"""One route's memory: what it declared, and the namespace that a caller has in it."""

import dataclasses
import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, TypeAdapter
from typing_extensions import is_typeddict

from ...api.memory import Memory, MemorySettings, ScopeContext
from ...contract.codes import Code
from ...contract.memory import OWN_DIMENSIONS, check_memory, identity_of, unresolved
from ...errors import B4Error, describe
from ...memory import serialize_namespace
from ...memory.embedding import Embedder
from ...spec import AppSpec, RouteSpec
from ...support.jsonable import jsonable
from ...support.logs import log
from ...support.workers import call
from ...tools.annotations import adapter_for

_MAX_VALUE_CHARS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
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


def load_collection(route: RouteSpec, app: AppSpec) -> Collection:
    """Checks the route's `memory.py` at start-up. Raises `B4Error`."""
    assert route.memory
    declared, source = route.memory
    settings = app.config.memory or {}

    def refuse(message: str) -> B4Error:
        return B4Error(f"{source}: {message}", Code.MEMORY_CONFIG)

    if not isinstance(declared, Memory):
        raise refuse(f"`memory` is a {type(declared).__name__}, not a `b4run.Memory`.")
    fields = _fields(declared.schema)
    problems = check_memory(vars(declared), fields) or unresolved(
        declared.scope, "resolve_scope" in settings, has_principals=True
    )
    if problems:
        raise refuse(" ".join(f"{each.message}. {each.hint}" for each in problems))
    if fields is None:
        raise refuse("`schema` must be a pydantic model, a dataclass or a TypedDict.")
    try:
        adapter = adapter_for(declared.schema)
        adapter.json_schema()
    except Exception as error:
        raise refuse(f"`schema` has no JSON schema: {describe(error)}") from error
    return Collection(
        declared=declared,
        adapter=adapter,
        identity=tuple(identity_of(declared.identity, fields)),
        workspace=app.name,
        settings=settings,
        embedder=Embedder(settings),
    )


def _fields(schema: Any) -> list[str] | None:
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return [*schema.model_fields]
    if dataclasses.is_dataclass(schema):
        return [each.name for each in dataclasses.fields(schema)]
    return [*schema.__annotations__] if is_typeddict(schema) else None


def as_data(adapter: TypeAdapter[Any], value: Any) -> Any:
    """A value of the schema, as the JSON that is stored and compared.

    Sets are sorted. Their order differs between processes, so a known fact would pass for a change.
    """
    plain = jsonable(adapter.dump_python(value, mode="json", by_alias=False))
    try:
        typed = adapter.dump_python(value, by_alias=False)
    except TypeError:  # a set of models, whose dicts cannot be hashed
        return plain
    return _with_sets_sorted(plain, typed)


def _with_sets_sorted(plain: Any, typed: Any) -> Any:
    if isinstance(plain, list) and isinstance(typed, set | frozenset):
        return sorted(plain, key=json.dumps)
    if isinstance(plain, list) and isinstance(typed, list | tuple) and len(plain) == len(typed):
        return list(map(_with_sets_sorted, plain, typed))
    if isinstance(plain, dict) and isinstance(typed, dict) and len(plain) == len(typed):
        return dict(zip(plain, map(_with_sets_sorted, plain.values(), typed.values()), strict=True))
    return plain
