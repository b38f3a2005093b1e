"""What `Config(auth=...)` is written with."""

import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import keep_secret

if TYPE_CHECKING:
    from langgraph_sdk import Auth
    from typing_extensions import TypeIs


@dataclass(frozen=True)
class Principal:
    """Who a request comes from.

    Attributes:
        id: What their threads, files, grants and memories are kept under, so it must never pass to another.
        roles: What `by` in an approval is matched against.
        claims: Anything else that is known of them, such as the claims of their token.
    """

    id: str
    roles: Sequence[str] = ()
    claims: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and self.id.strip()):
            raise ValueError("a principal's `id` must be a string that is not empty")
        roles = None if isinstance(self.roles, str | Mapping) else tuple(self.roles)
        if roles is None or not all(isinstance(role, str) for role in roles):
            raise ValueError("a principal's `roles` must be a list of strings")
        object.__setattr__(self, "roles", roles)
        object.__setattr__(self, "claims", dict(self.claims))


@dataclass(frozen=True, kw_only=True)
class AuthRequest:
    """What an `auth` function gets."""

    headers: Mapping[str, str]  # names in lower case; a repeated header is joined with ", "
    method: str
    url: str  # the path and the query


@dataclass(frozen=True, kw_only=True)
class Jwt:
    """Signs callers in by the JSON Web Token in `Authorization: Bearer`. Give `secret` or `jwks_url`.

    Attributes:
        secret: The key of tokens that are signed with HMAC.
        jwks_url: Where the issuer publishes its public keys. It needs `issuer` and `audience`.
        issuer: What the token's `iss` must be.
        audience: What the token's `aud` must be, or hold.
        roles_claim: The claim that lists the principal's roles, or a dotted path to it.
    """

    secret: str | None = field(default=None, repr=False)
    jwks_url: str | None = None
    issuer: str | None = None
    audience: str | None = None
    roles_claim: str = "roles"

    def __post_init__(self) -> None:
        if isinstance(self.secret, str):
            keep_secret(self.secret)


def is_sdk_auth(value: object) -> "TypeIs[Auth]":
    """Whether it is a `langgraph_sdk.Auth`. An app that has none does not pay for the import."""
    module = sys.modules.get("langgraph_sdk.auth")
    return module is not None and isinstance(value, module.Auth)


Authenticate = Callable[[AuthRequest], Principal | Awaitable[Principal | None] | None]
