"""What a graph factory is called with: a `config`, LangGraph's `ServerRuntime`, or both."""

import inspect
from collections.abc import Callable
from typing import Any, get_args, get_origin

from langchain_core.runnables import RunnableConfig

from ...contract.codes import Code
from ...errors import B4Error
from ...langgraph_internals import server_runtime, store_in
from ..acting import ACTING
from ..run_context import as_schema
from ..scope import Scope, scope_of
from .server_config import FOR_EXECUTION, USER, user_values


def is_for_execution(config: RunnableConfig) -> bool:
    return config["configurable"].get(FOR_EXECUTION) is True


def factory_config(config: RunnableConfig) -> RunnableConfig:
    """A copy with nothing of the runtime's in it, which the factory may keep or change."""
    values = {name: value for name, value in config["configurable"].items() if not name.startswith("__")}
    acting = ACTING.get()
    if not _has_scope(config) and acting and acting.caller:  # a read is for the caller of its request
        values |= user_values(acting.caller.principal)
    copy: RunnableConfig = {
        "configurable": {**values, FOR_EXECUTION: is_for_execution(config)},
        "metadata": {**config.get("metadata", {})},
        "tags": [*config.get("tags", ())],
    }
    return {**copy, "run_name": config["run_name"]} if config.get("run_name") else copy


async def factory_runtime(config: RunnableConfig, schema: object) -> Any:
    """Raises `InvalidValues` if the run's context does not fit `schema`."""
    values, scope, acting = factory_config(config)["configurable"], scope_of(config), ACTING.get()
    fields = {
        "user": values.get(USER),
        "store": (await acting.runner.store()).items if acting else store_in(config),
    }
    if is_for_execution(config):
        fields |= {"access_context": "threads.create_run", "context": as_schema(schema, scope.context)}
    elif scope.writes_only:
        fields["access_context"] = "threads.update"
    else:
        fields["access_context"] = "threads.read" if values.get("thread_id") else "assistants.read"
    try:
        return server_runtime(**fields)
    except ImportError:
        message = "A graph factory takes a `ServerRuntime`, which this `langgraph-sdk` lacks. Upgrade it."
        raise B4Error(message, Code.ENTRY_SHAPE) from None


def runtime_type(function: Callable[..., Any], parameter: inspect.Parameter) -> tuple[bool, object]:
    """Whether the parameter takes a `ServerRuntime`, and the `Context` of `ServerRuntime[Context]`."""
    annotation = parameter.annotation
    names = getattr(inspect.unwrap(function), "__globals__", {})
    if isinstance(annotation, str):
        try:  # the name may be imported only for type checkers
            annotation = eval(annotation.strip("'\""), {"ServerRuntime": _ServerRuntime, **names})
        except Exception:
            annotation = parameter.annotation
    if "ServerRuntime" not in str(annotation):
        is_named = parameter.name == "runtime" and parameter.default is parameter.empty
        return is_named and "RunnableConfig" not in str(annotation), None
    for each in (annotation, *get_args(annotation)):  # or `ServerRuntime[Context] | None`
        if "ServerRuntime" in str(get_origin(each)):
            return True, get_args(each)[0]
    return True, None


class _ServerRuntime(list[Any]):
    """Stands in for the name in an annotation. Like any list, it takes a subscript."""


def _has_scope(config: RunnableConfig) -> bool:
    return any(isinstance(each, Scope) for each in config["configurable"].values())
