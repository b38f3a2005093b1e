"""Checks a route's `memory.py` at start-up, and finds a run's store and namespace."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from pydantic import BaseModel
from typing_extensions import is_typeddict

from ...api.memory import Memory, ScopeContext
from ...capabilities.memory import Collection, LongTermMemory
from ...capabilities.memory.capability import Place
from ...contract.codes import Code
from ...contract.memory import check_memory, identity_of, unresolved
from ...errors import B4Error, describe
from ...memory.embedding import Embedder
from ...spec import RouteSpec
from ...tools.annotations import adapter_for
from ..scope import scope_of
from ..services import Services


class BoundMemory:
    def __init__(self, route: RouteSpec, services: Services) -> None:
        """Raises `B4Error`."""
        self._route, self._services = route, services
        self.collection = _collection(route, services)

    def capability(self) -> LongTermMemory:
        return LongTermMemory(self.collection, lambda values: self.place(get_config(), values))

    async def place(self, config: RunnableConfig, values: Mapping[str, Any]) -> Place:
        """The route's parameters are among `values`."""
        if (open_store := scope_of(config).memories) is None:
            raise B4Error("This host gives the run no store for its memories.", Code.STORE_MISSING)
        known = self._services.context_fields(self._route, config, values, self._services.gate(config))
        context = ScopeContext(**{each.name: known[each.name] for each in dataclasses.fields(ScopeContext)})
        namespace = await self.collection.namespace(context)
        return Place(await open_store(), namespace, config["configurable"].get("checkpoint_ns", ""))


def _collection(route: RouteSpec, services: Services) -> Collection:
    assert route.memory
    declared, source = route.memory
    settings = services.app.config.memory or {}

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
        workspace=services.app.name,
        settings=settings,
        embedder=Embedder(settings),
    )


def _fields(schema: Any) -> list[str] | None:
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return [*schema.model_fields]
    if dataclasses.is_dataclass(schema):
        return [each.name for each in dataclasses.fields(schema)]
    return [*schema.__annotations__] if is_typeddict(schema) else None
