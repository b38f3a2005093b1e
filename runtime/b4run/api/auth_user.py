"""A principal in the shape of the user object that LangGraph's server gives to handlers and graphs."""

from collections.abc import Iterator, Mapping
from typing import Any

from .auth import Principal

# Where a principal keeps the object that `@auth.authenticate` returned. Only fields are stored.
ORIGINAL = "_user"


class AuthUser(Mapping[str, Any]):
    """Read by key or by attribute. Its custom fields are the principal's claims."""

    def __init__(self, principal: Principal) -> None:
        self._original = getattr(principal, ORIGINAL, None)
        self._fields = {
            "display_name": principal.id,
            "is_authenticated": True,
            **principal.claims,
            "identity": principal.id,
            "permissions": list(principal.roles),
        }

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if name in self._fields:
                return self._fields[name]
            if hasattr(self._original, name):
                return getattr(self._original, name)
        raise AttributeError(f"The signed-in user has no `{name}`.")

    def __repr__(self) -> str:
        return f"AuthUser({self._fields['identity']!r})"  # the other fields may hold tokens

    def model_dump(self) -> dict[str, Any]:
        return {**self._fields}

    dict = model_dump
