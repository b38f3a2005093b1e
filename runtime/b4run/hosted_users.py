"""Who a run is for on LangGraph's own server, whose `auth` signs callers in and guards their threads."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore

from .auth import Principal
from .jsonable import jsonable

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
    """Whom a thread's paused run goes on as."""

    def __init__(self, store: BaseStore, thread_id: str) -> None:
        self._store, self._key = store, str(thread_id)

    async def read(self) -> Mapping[str, Any] | None:
        """Their `user`, and the `context` that their client gave."""
        item = await self._store.aget(_REQUESTERS, self._key)
        return item.value if item else None

    async def keep(self, user: Mapping[str, Any], context: Mapping[str, Any]) -> None:
        value = {"user": dict(user), "context": jsonable(context, lenient=True)}
        await self._store.aput(_REQUESTERS, self._key, value, index=False)

    async def forget(self) -> None:
        await self._store.adelete(_REQUESTERS, self._key)
