"""Gives a run its context in the form that LangGraph code expects, and keeps it out of checkpoints."""

import asyncio
import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from pydantic import BaseModel, ValidationError

from ..errors import InvalidValues, RunError, unexpected
from ..langgraph_internals import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_RUNTIME, ERROR, INTERRUPT
from .scope import Scope, scope_of

_ADDRESS = frozenset({"thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map", "run_id"})
_USER_IDS = frozenset({"user_id", "langgraph_auth_user_id"})


def typed_context(graph: Any, config: RunnableConfig, entry: object = None) -> Any:
    """As the `context_schema` of the graph, or of the `entry` that it wraps. Raises `InvalidValues`."""
    schema = graph.context_schema or (entry.context_schema if isinstance(entry, Pregel) else None)
    return as_schema(schema, scope_of(config).context)


def as_schema(schema: object, context: Mapping[str, Any]) -> Any:
    """Middleware serves every route, so a key that a class lacks is left out."""
    values = dict(context)
    if not isinstance(schema, type):
        return values
    try:
        if issubclass(schema, BaseModel):
            return _model(schema, values)
        return _dataclass(schema, values) if dataclasses.is_dataclass(schema) else values
    except ValidationError as error:
        raise InvalidValues.of(error.errors(), "context") from None


def with_context(
    graph: Any, config: RunnableConfig, context: Any, entry: object = None, continues: bool = False
) -> RunnableConfig:
    """The config to run the graph with. As an argument, an empty context would reach the nodes as None."""
    config = with_guarded_checkpointer(graph, config, continues)
    store = (entry.store if isinstance(entry, Pregel) else None) or graph.store
    given = config["configurable"].get(CONFIG_KEY_RUNTIME)
    runtime = given if isinstance(given, Runtime) else Runtime()
    runtime = runtime.override(context=context, store=store or runtime.store)
    return {**config, "configurable": {**config["configurable"], CONFIG_KEY_RUNTIME: runtime}}


def with_guarded_checkpointer(graph: Any, config: RunnableConfig, continues: bool = False) -> RunnableConfig:
    """Checkpointers copy `configurable` into each checkpoint's metadata. Subgraphs inherit the guard."""
    scope = scope_of(config)
    saver = config["configurable"].get(CONFIG_KEY_CHECKPOINTER) or graph.checkpointer
    if not (scope.context.keys() - _ADDRESS or scope.principal or scope.abandoned) or isinstance(
        saver, bool | None
    ):
        return config
    withheld = {CONFIG_KEY_CHECKPOINTER: _GuardedCheckpointer(saver, scope, continues)}
    return {**config, "configurable": {**config["configurable"], **withheld}}


def _model(schema: type[BaseModel], values: Mapping[str, Any]) -> BaseModel:
    try:
        return schema.model_validate(values, by_name=True)
    except ValidationError as error:  # `extra="ignore"` would need pydantic 2.12
        extra = {each["loc"] for each in error.errors() if each["type"] == "extra_forbidden"}
        known = {name: value for name, value in values.items() if (name,) not in extra}
        if len(known) == len(values):
            raise
    return schema.model_validate(known, by_name=True)


def _dataclass(schema: type, values: Mapping[str, Any]) -> Any:
    fields = inspect.signature(schema).parameters
    named = {name: each for name, each in fields.items() if each.kind is not each.VAR_KEYWORD}
    if missing := [name for name, each in named.items() if each.default is each.empty and name not in values]:
        raise InvalidValues((f"context.{name}", "Field required") for name in missing)
    try:
        return schema(**{name: value for name, value in values.items() if name in named})
    except ValidationError:  # a pydantic dataclass, which names the fields
        raise
    except (ValueError, TypeError) as error:  # from `__post_init__`
        raise InvalidValues([("context", str(error))]) from None


class _GuardedCheckpointer:
    """Stands in for a checkpointer of any class during one run, and keeps the run's context from it.

    A failed task's exception is shown with the thread's state, so for a principal a fixed error is stored in
    its place. Once the run is abandoned, another run may have the thread, so every write is refused.
    """

    def __init__(self, saver: Any, scope: Scope, continues: bool) -> None:
        self._saver, self._scope, self._continues = saver, scope, continues
        self._names = (scope.context.keys() - _ADDRESS) | _USER_IDS
        self._error = RunError(unexpected(scope.run_id)) if scope.principal else None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_saver"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:  # for LangGraph's `isinstance`
        return self._saver.__class__

    def with_allowlist(self, *args: Any, **kwargs: Any) -> "_GuardedCheckpointer":
        return _GuardedCheckpointer(self._saver.with_allowlist(*args, **kwargs), self._scope, self._continues)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._past_breakpoint(self._saver.get_tuple(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = self._past_breakpoint(await self._saver.aget_tuple(config))
        if saved and self._scope.foreign and not saved.config["configurable"].get("checkpoint_ns"):
            # A field reads None as its default. Its version stays, so the store keeps the value.
            values = {**saved.checkpoint["channel_values"], **dict.fromkeys(self._scope.foreign)}
            return saved._replace(checkpoint={**saved.checkpoint, "channel_values": values})
        return saved

    def _past_breakpoint(self, saved: CheckpointTuple | None) -> CheckpointTuple | None:
        """LangGraph passes one once every stored channel is marked as seen, but marks only the graph's own.

        So a state key or a node that a deploy has removed would hold the run at its breakpoint for ever.
        """
        if not (saved and self._continues):
            return saved
        seen = {**saved.checkpoint["versions_seen"], INTERRUPT: dict(saved.checkpoint["channel_versions"])}
        return saved._replace(checkpoint={**saved.checkpoint, "versions_seen": seen})

    def put(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
        return self._writable().put(self._without_context(config), *args, **kwargs)

    async def aput(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
        saved = await self._writable().aput(self._without_context(config), *args, **kwargs)
        if self._scope.trail:
            self._scope.trail.on_checkpoint(config, saved["configurable"]["checkpoint_id"])
        return saved

    def put_writes(self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = "") -> Any:
        return self._writable().put_writes(config, self._with_errors_hidden(writes), task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = ""
    ) -> Any:
        return await self._writable().aput_writes(
            config, self._with_errors_hidden(writes), task_id, task_path
        )

    def _writable(self) -> Any:
        if self._scope.abandoned and self._scope.abandoned.is_set():
            raise asyncio.CancelledError
        return self._saver

    def _with_errors_hidden(self, writes: Any) -> list[tuple[str, Any]]:
        def is_hidden(channel: str, value: Any) -> bool:
            return channel == ERROR and isinstance(value, Exception) and not isinstance(value, RunError)

        return [
            (name, self._error if self._error and is_hidden(name, each) else each) for name, each in writes
        ]

    def _without_context(self, config: Mapping[str, Any]) -> dict[str, Any]:
        return dict(config) | {
            part: {name: value for name, value in config.get(part, {}).items() if name not in self._names}
            for part in ("configurable", "metadata")  # LangChain copies `model` from one to the other
        }
