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

    It is `ctx.principal` in tools and workflows, `req.principal` in middleware and the thread policy,
    `request.state.principal` in `src/api.py`, and `principal` in a graph's `configurable`.

    Attributes:
        id: Their threads, files, grants and memories are kept under it. It must be unique across your
            tenants, and never pass to someone else.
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
    """What an `auth` function gets, once for each request.

    Attributes:
        headers: With names in lower case. A repeated header is joined with ", ", so compare whole values.
        method: The HTTP method.
        url: The path and the query.
    """

    headers: Mapping[str, str]
    method: str
    url: str


@dataclass(frozen=True, kw_only=True)
class Jwt:
    """Signs callers in by the JSON Web Token in `Authorization: Bearer`. Give `secret` or `jwks_url`.

    A token needs `sub`, which is the principal's id, and `exp`. A missing or bad token is 401. The key
    decides the algorithm: HS256 to HS512 for a secret, RS256 to RS512 and PS256 to PS512 for RSA of 2,048
    bits or more, the curve's own ES algorithm, or EdDSA. A published key that names an `alg` verifies only
    that one. Published keys that are symmetric, private, broken or for encryption are skipped.

    Each process caches the issuer's keys, and fetches them again for a token with an unknown key. A
    withdrawn key stops working within 5 minutes. If the key server is down, cached keys work until an hour
    after they were fetched, and then the answer is 503 `keys_unavailable`.

    Attributes:
        secret: The key of tokens that are signed with HMAC. It must have at least 32 bytes, which should be
            random.
        jwks_url: Where the issuer publishes its public keys. It must be `https`, except on loopback, and
            needs `issuer` and `audience`.
        issuer: What the token's `iss` must be, including any final `/`.
        audience: What the token's `aud` must be, or hold. Without it, a token that has an `aud` is
            refused, since it was made for another service.
        roles_claim: The claim with the principal's roles, or a dotted path such as `realm_access.roles`.
            Its value is a list, or a string with spaces between the roles.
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
