"""`Jwt`: from a bearer token to a principal. No refusal quotes the token, so none uses PyJWT's own words."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import jwt

from ...api.auth import AuthRequest, Jwt, Principal
from ...errors import RequestError
from .jwks import PUBLIC_KEY_ALGORITHMS, Key, KeySet

CLOCK_SKEW_SECONDS = 60  # for `iat` and `nbf`, since the issuer's clock may be ahead
_HMAC_ALGORITHMS = ("HS256", "HS384", "HS512")
_MALFORMED = "The token is malformed."
_WRONG_ALGORITHM = "The token is signed with an algorithm that is not accepted."
_REFUSALS = {
    jwt.ImmatureSignatureError: "The token is not valid yet.",
    jwt.InvalidAudienceError: "The token is for another audience.",
    jwt.InvalidIssuerError: "The token is from another issuer.",
    jwt.exceptions.InvalidSubjectError: "The token's `sub` is not a string.",
}


class TokenVerifier:
    def __init__(self, settings: Jwt) -> None:
        self._settings = settings
        self._published = KeySet(settings.jwks_url) if settings.jwks_url else None

    async def authenticate(self, request: AuthRequest) -> Principal:
        """Raises `RequestError`: 401 for a bad token, and 503 if the keys to judge it cannot be had."""
        scheme, _, token = request.headers.get("authorization", "").strip().partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise _refusal("The token is missing. Send it as `Authorization: Bearer <token>`.")
        claims = await self._verify(token.strip())
        # PyJWT has one leeway for all three times, and an expired token gets none.
        if type(claims["exp"]) not in (int, float) or not claims["exp"] < float("inf"):
            raise _refusal("The token's `exp` is not a number.")
        if claims["exp"] <= time.time():
            raise _refusal("The token has expired.")
        if not claims["sub"].strip():
            raise _refusal("The token's `sub` is empty.")
        return Principal(claims["sub"], _roles(claims, self._settings.roles_claim), claims)

    async def _verify(self, token: str) -> dict[str, Any]:
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, ValueError, RecursionError):
            raise _refusal(_MALFORMED) from None
        algorithm, key_id = header.get("alg"), header.get("kid")
        if algorithm not in (PUBLIC_KEY_ALGORITHMS if self._published else _HMAC_ALGORITHMS):
            raise _refusal(_WRONG_ALGORITHM)
        if self._published is None:
            keys = [Key(None, _HMAC_ALGORITHMS, self._settings.secret)]
            claims = self._decode(token, algorithm, keys)
        else:
            keys = _candidates(await self._published.current(), key_id)
            claims = self._decode(token, algorithm, keys)
            if claims is None and not (key_id and any(key.id == key_id for key in keys)):
                keys = _candidates(await self._published.latest(), key_id)
                claims = self._decode(token, algorithm, keys)
        if claims is not None:
            return claims
        if not keys:
            raise _refusal("The token's signature is by a key that the issuer does not list.")
        if not any(algorithm in key.algorithms for key in keys):
            raise _refusal(_WRONG_ALGORITHM)
        raise _refusal("The token's signature is wrong.")

    def _decode(self, token: str, algorithm: str, keys: Sequence[Key]) -> dict[str, Any] | None:
        """None if none of the keys signed it."""
        for key in (key for key in keys if algorithm in key.algorithms):
            try:
                return jwt.decode(
                    token,
                    key.material,
                    algorithms=[algorithm],
                    audience=self._settings.audience,
                    # PyJWT 2.10.0 accepts any substring of an issuer that is given as a string.
                    issuer=[self._settings.issuer] if self._settings.issuer else None,
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": ["sub", "exp"], "verify_exp": False, "verify_jti": False},
                )
            except jwt.InvalidSignatureError:
                continue
            except (jwt.InvalidTokenError, ValueError, TypeError, OverflowError, RecursionError) as error:
                raise _refusal(self._explain(error)) from None
        return None

    def _explain(self, error: Exception) -> str:
        if isinstance(error, jwt.MissingRequiredClaimError):
            meaning = {"aud": " (audience)", "iss": " (issuer)"}.get(error.claim, "")
            return f"The token is missing the claim `{error.claim}`{meaning}."
        if isinstance(error, jwt.InvalidAudienceError) and self._settings.audience is None:
            return "The token names an audience, and the server's `Jwt` has no `audience` to match it with."
        return next((why for kind, why in _REFUSALS.items() if isinstance(error, kind)), _MALFORMED)


def _candidates(keys: Sequence[Key], key_id: str | None) -> list[Key]:
    """A token or a key with no id may go with any."""
    return [key for key in keys if not key_id or not key.id or key.id == key_id]


def _roles(claims: Mapping[str, Any], name: str) -> list[str]:
    found = _claim(claims, name)
    if isinstance(found, str):
        return found.split()
    return [role for role in found if isinstance(role, str)] if isinstance(found, list) else []


def _claim(claims: object, path: str) -> object:
    """A name may itself hold dots, as a URL does, so the longest name that is there wins."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    head = path
    while head := head.rpartition(".")[0]:
        if head in claims:
            return _claim(claims[head], path[len(head) + 1 :])
    return None


def _refusal(why: str) -> RequestError:
    return RequestError(401, "unauthorized", why)
