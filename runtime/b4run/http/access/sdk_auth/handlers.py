"""The `@auth.on` handlers: may this caller do this with that kind of resource?"""

import contextlib
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langgraph_sdk import Auth

from ....api.auth_user import AuthUser
from ....contract.langgraph_auth import find_handler
from ....langgraph_internals import auth_handlers
from ....runs import Caller
from ..allowed import Allowed
from .calls import consult, failed, forbidden
from .filters import Filter, plain

_IDS = ("thread_id", "run_id", "assistant_id", "cron_id")


class Handlers:
    def __init__(self, auth: Auth) -> None:
        self._handlers = auth_handlers(auth)

    def find(self, resource: str, action: str) -> Any:
        """The most specific handler, if there is any."""
        key = find_handler(self._handlers, resource, action)
        return self._handlers[key] if key else None

    async def ask(self, caller: Caller, resource: Any, action: Any, value: dict[str, Any]) -> Allowed:
        """Raises if the handler denies. It may change `value`. The operator is not put to any."""
        if caller.is_operator or (handler := self.find(resource, action)) is None:
            return Allowed()
        if caller.principal is None:
            raise forbidden()
        user: Any = AuthUser(caller.principal)
        context = Auth.types.AuthContext(user.permissions, user, resource, action)
        name, ids = (
            f"`Auth` handler for `{resource}.{action}`",
            {each: value[each] for each in _IDS if each in value},
        )
        value.update({each: as_uuid(id) for each, id in ids.items()})
        result = await consult(handler, name, ctx=context, value=value)
        value.update(ids)
        if result is False:
            raise forbidden()
        if not (result is None or result is True or isinstance(result, Mapping)):
            raise failed(name, f"it returned a {type(result).__name__}, not None, True, False or a filter")
        try:
            if "metadata" in value:
                value["metadata"] = plain({**(value["metadata"] or {})})
            return Filter(result if isinstance(result, Mapping) else {})
        except (ValueError, TypeError) as error:
            raise failed(name, error) from None


def as_uuid(id: Any) -> Any:
    """The SDK promises a `UUID`. An id of b4c's need not be one, and then stays as it is."""
    with contextlib.suppress(ValueError):
        if isinstance(id, str) and str(parsed := UUID(id)) == id:
            return parsed
    return id
