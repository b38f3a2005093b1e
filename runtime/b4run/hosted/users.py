"""Who a run is for on LangGraph's own server, whose `auth` signs callers in and guards their threads."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from ..api.auth import Principal
from ..support.jsonable import jsonable

_USER = "langgraph_auth_user"
_REQUESTERS = ("b4", "requesters")  # in the platform's store, by thread id, while a run is paused


class _KeptUser(dict[str, Any]):
    """Read by key or by attribute, like the server's own user."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)


def user_of(config: RunnableConfig) -> Mapping[str, Any]:
    """What the `auth` of `langgraph.json` returned for the caller."""
    user: Any = config.get("configurable", {}).get(_USER)
    plain = jsonable(user.model_dump() if hasattr(user, "model_dump") else user, lenient=True)
    return plain if isinstance(plain, dict) else {}


def principal_of(user: Mapping[str, Any]) -> Principal | None:
    if not str(user.get("identity") or "").strip():
        return None
    roles = user.get("roles", user.get("permissions"))
    listed = [role for role in roles if isinstance(role, str)] if isinstance(roles, list) else []
    return Principal(str(user["identity"]), listed, user)


def as_user(config: RunnableConfig, user: Mapping[str, Any]) -> RunnableConfig:
    """The config as the server would have made it for a request of that user."""
    own = {
        _USER: _KeptUser(user),
        f"{_USER}_id": user["identity"],
        "langgraph_auth_permissions": user.get("permissions", []),
    }
    return {**config, "configurable": {**config["configurable"], **own}}


class Requester:
    """Whom a thread's paused run goes on as.

    The record outlives a deleted thread, so it names the checkpoint of the pause, and holds for no other.
    """

    def __init__(self, graph: Any, config: RunnableConfig) -> None:
        self._graph, self._config = graph, config
        self._key = str(config["configurable"]["thread_id"])
        self._is_stored = False

    async def read(self) -> Mapping[str, Any] | None:
        """Their `user` and their client's `context`, if the run starts at the pause."""
        item = await self._graph.store.aget(_REQUESTERS, self._key)
        self._is_stored = item is not None
        start = item and await self._graph.checkpointer.aget_tuple(self._config)
        return item.value if start and start.checkpoint["id"] == item.value["checkpoint_id"] else None

    async def settle(self, state: StateSnapshot, user: Mapping[str, Any], context: Mapping[str, Any]) -> None:
        """After a run, with the thread's last state."""
        if state.next or state.interrupts:
            value = {
                "user": dict(user),
                "context": jsonable(context, lenient=True),
                "checkpoint_id": state.config["configurable"]["checkpoint_id"],
            }
            await self._graph.store.aput(_REQUESTERS, self._key, value, index=False)
        elif self._is_stored:
            await self._graph.store.adelete(_REQUESTERS, self._key)
