"""The handlers of the store, whose items have no metadata: they keep users apart by namespace."""

from typing import Any

from ....runs import Caller
from ....support.logs import log
from .calls import failed, forbidden
from .filters import Filter
from .handlers import Handlers


async def authorize_store(handlers: Handlers, caller: Caller, action: str, value: dict[str, Any]) -> bool:
    """Raises if the handler denies, and is False if there is none. It may change `value`."""
    asked = value["namespace"]
    allowed = await handlers.ask(caller, "store", action, value)
    if action == "list_namespaces" and caller.principal and caller.principal.id == "*":
        raise forbidden()  # in a prefix, this identity would match every user's
    if not (isinstance(allowed, Filter) and caller.principal):
        return False
    namespace = value.get("namespace") or ()
    if not (isinstance(namespace, list | tuple) and all(isinstance(each, str) for each in namespace)):
        raise failed(f"`Auth` handler for `store.{action}`", "`namespace` must be a tuple of strings")
    value["namespace"] = namespace = tuple(namespace)
    # The handler meant to restrict the caller, and ignoring its filter would give them everyone's items.
    if not allowed.is_empty and namespace == (asked or ()) and namespace[:1] != (caller.principal.id,):
        log.warning(
            "The `Auth` handler for `store.%s` returned a filter, which cannot apply to the store, so the "
            "request is refused. Add an `@auth.on.store` handler that checks or rewrites the namespace.",
            action,
        )
        raise forbidden()
    return True
