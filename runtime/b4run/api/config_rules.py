"""The rules over `Config(auth=...)`. No message quotes a value, since a secret may be in the wrong place."""

import ipaddress
from collections.abc import Iterator
from urllib.parse import urlsplit

from ..contract.codes import Code
from ..contract.shapes import UNKNOWN, Fault, Problem
from .auth import Jwt

_PUBLIC_KEY_MARKS = ("-----BEGIN ", "---- BEGIN ", "ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-", '"kty"')
_UNSET = "If it comes from an environment variable, set that variable."


def check_auth(auth: object) -> list[Problem]:
    """The compiler passes a `Jwt` with `UNKNOWN` in the fields that it could not fold."""
    if isinstance(auth, Jwt):
        return [Problem(Code.CONFIG, ("auth", *path), why, hint) for path, why, hint in _jwt_faults(auth)]
    if auth is None or auth is UNKNOWN or (callable(auth) and not isinstance(auth, type)):
        return []
    kind = "class" if isinstance(auth, type) else type(auth).__name__
    hint = "It must be a `Jwt(...)`, or a function of the request that returns a `Principal` or `None`."
    return [Problem(Code.CONFIG, ("auth",), f"`auth` cannot be a {kind}", hint)]


def _jwt_faults(settings: Jwt) -> Iterator[Fault]:
    fields: dict[str, object] = vars(settings)
    for name, value in fields.items():
        if value is UNKNOWN or (value is None and name != "roles_claim"):
            continue
        if not isinstance(value, str):
            yield (name,), f"`auth.{name}` cannot be a {type(value).__name__}", "It must be a string."
        elif not value.strip():
            yield (name,), f"`auth.{name}` is empty", _UNSET

    secret, url = fields["secret"], fields["jwks_url"]
    if secret is None and url is None:
        yield (), "`auth` has neither a `secret` nor a `jwks_url`", f"Give one of them. {_UNSET}"
    elif isinstance(secret, str) and isinstance(url, str):
        yield (), "`auth` has both a `secret` and a `jwks_url`", "Keep the one that your issuer signs with."
    if isinstance(secret, str) and any(mark in secret for mark in _PUBLIC_KEY_MARKS):
        hint = "Anyone who has a public key could sign tokens with it. Give the issuer's `jwks_url` instead."
        yield ("secret",), "`auth.secret` is a public or private key, not a shared secret", hint
    if isinstance(url, str) and url.strip() and not _is_safe_url(url):
        hint = "Whoever can change the keys on their way can sign in as anyone. Only loopback may use `http`."
        yield ("jwks_url",), "`auth.jwks_url` must be an `https://` URL", hint
    if isinstance(url, str) or (url is UNKNOWN and secret is None):
        for name in ("issuer", "audience"):
            if fields[name] is None:
                hint = "Without it, a token that the same keys signed for another service would be accepted."
                yield ("jwks_url",), f"`auth.jwks_url` needs `{name}`", hint


def _is_safe_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or any(character.isspace() for character in url):
            return False
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname).is_loopback
    except ValueError:
        return False
    return parts.scheme == "https"
