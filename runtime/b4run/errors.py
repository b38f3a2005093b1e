"""The runtime's own errors, and how any error is put into words."""

import os
import re
import traceback
from collections.abc import Iterable, Mapping
from typing import Any

from .contract.codes import Code
from .contract.hints import advise_install, is_missing_package

_SECRET_NAME = re.compile(r"(API_?KEY|_KEY|TOKEN|SECRET|PASSWORD|PASSWD)$|SECRET_", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/@]{1,1024}@")
_SHORTEST_SECRET = 8  # a shorter value would match ordinary words
_SET_VARIABLE = (
    "Set that environment variable. `b4c run`, `dev` and `test` read `.env`, but a built server does not."
)
_secrets: set[str] = set()


class B4Error(Exception):
    """A fault whose message says all there is to say, so it is shown without a traceback."""

    def __init__(self, message: str, code: Code | None = None) -> None:
        super().__init__(f"{code}: {message}" if code else message)
        self.code = code


class StoreError(B4Error):
    """The store cannot be opened, read or written."""


class RunError(B4Error):
    """Raise it from a route or a tool to say why it failed. Any caller is shown its message as it is."""

    def __init__(self, message: str) -> None:
        super().__init__(message)


class StateMismatch(RunError):
    """A value that a thread has stored does not fit the type that the code now gives it."""


class RequestError(Exception):
    """A request that is refused before any work starts. `reason` is stable, for clients to match."""

    def __init__(self, status: int, reason: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.details = details


class LimitReached(RequestError):
    """A request that may succeed if it is sent again after `retry_after_seconds`."""

    def __init__(self, status: int, reason: str, message: str, retry_after_seconds: int) -> None:
        super().__init__(status, reason, message, retry_after_seconds=retry_after_seconds)
        self.retry_after_seconds = retry_after_seconds


class InvalidValues(ValueError):
    """Values that do not fit their types, as `(field, what is wrong)` pairs."""

    SHOWN = 20

    def __init__(self, issues: Iterable[tuple[str, str]]) -> None:
        self.issues = list(issues)[: self.SHOWN]
        super().__init__("; ".join(f"{path}: {why}" if path else why for path, why in self.issues))

    @classmethod
    def of(cls, errors: Iterable[Mapping[str, Any]], *prefix: str) -> "InvalidValues":
        """From pydantic's errors, without the values themselves."""
        return cls((".".join(map(str, (*prefix, *error["loc"]))), error["msg"]) for error in errors)


def keep_secret(value: str) -> None:
    """Have `redact` hide a secret that does not come from the environment."""
    _secrets.add(value)


def redact(text: str) -> str:
    """Providers and HTTP libraries quote keys in their errors."""
    found = {value for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    for secret in sorted((value.strip() for value in found | _secrets), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[redacted]")
    return _URL_PASSWORD.sub(r"\1[redacted]@", text)


def unexpected(run_id: str) -> str:
    """What a signed-in caller is told in place of an exception's text, which can hold anything."""
    return f"Something went wrong on the server. The log has the details, under the run's id: {run_id}"


def describe(error: BaseException) -> str:
    if isinstance(error, B4Error):
        return redact(str(error))
    if is_missing_package(error):
        return f"{redact(str(error))}. {advise_install()}"
    try:
        return redact(f"{type(error).__name__}: {error}".removesuffix(": "))
    except Exception:  # its `__str__` is the app's code too
        return type(error).__name__


def describe_load_failure(error: BaseException) -> str:
    """A variable that is not set raises a bare `KeyError`, which says nothing of the environment."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, KeyError) and frames and frames[-1].f_locals.get("self") is os.environ:
        return f"{describe(error)}. {_SET_VARIABLE}"
    return describe(error)
