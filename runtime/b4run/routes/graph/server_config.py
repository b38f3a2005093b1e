"""What LangGraph's server puts in a graph's config: ids, the signed-in user, metadata and tags."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig

from ...api.auth import Principal
from ...api.auth_user import AuthUser
from ...api.store import STAMP
from ...api.thread_index import without_index
from ...spec import AppSpec, RouteSpec
from ..scope import RunLabels, scope_of

FOR_EXECUTION = "__is_for_execution__"
USER = "langgraph_auth_user"
# Metadata and tags that say who is calling, or steer LangGraph. `langsmith:hidden` would hide an interrupt.
_OWN_KEYS = frozenset({STAMP, "route", "principal", "counters_since_delta_snapshot"})
_OWN_PREFIXES = ("__", "b4_", "checkpoint_", "langgraph_", "lc_")
_OWN_TAGS = ("langsmith:", "graph:", "seq:", "nostream")


def user_values(principal: Principal | None) -> dict[str, Any]:
    if principal is None:
        return {}
    return {
        USER: AuthUser(principal),
        "langgraph_auth_user_id": principal.id,
        "langgraph_auth_permissions": list(principal.roles),
    }


def server_config(
    app: AppSpec,
    route: RouteSpec,
    config: RunnableConfig,
    labels: RunLabels,
    thread_metadata: Mapping[str, Any],
) -> RunnableConfig:
    """A client's values never replace the server's. The app's own middleware and route parameters do."""
    scope, given = scope_of(config), config["configurable"]
    ids = {
        "assistant_id": labels.assistant_id or app.assistant_id(route.key),
        "graph_id": labels.graph_id or app.graph_id(route.key),
        "run_id": scope.run_id,
        "thread_id": given["thread_id"],
    }
    declared = scope.middleware.keys() | route.params.keys()
    user = {"user_id": scope.principal.id} if scope.principal else {}
    configurable = {
        **user,  # an app that lists `user_id` in `client_context` has given the name its own meaning
        **{name: value for name, value in given.items() if not name.startswith("langgraph_auth_")},
        **ids,
        **user_values(scope.principal),
        **{name: value for name, value in given.items() if name in declared},
        **({"client_tools": [*labels.client_tools]} if route.client_tools else {}),
        FOR_EXECUTION: scope.executes,
    }
    metadata = {
        name: value
        for name, value in {**without_index(thread_metadata), **labels.metadata}.items()
        if not (name in _OWN_KEYS or name in declared or name.startswith(_OWN_PREFIXES))
    }
    if app.has_owners:
        metadata.pop("user_id", None)
    if scope.principal:
        metadata |= {**user, "langgraph_auth_user_id": scope.principal.id}
    config = {
        **config,
        "configurable": configurable,
        "metadata": metadata | ids,
        "tags": [tag for tag in labels.tags if not tag.startswith(_OWN_TAGS)],
    }
    return {**config, "run_name": labels.run_name} if labels.run_name else config
