"""Which failures of a model call are worth another attempt, and after how long."""

import random
import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any

from .endings import IncompleteAnswer

_LONGEST_BACKOFF = 10.0
_LONGEST_RETRY_AFTER = 60.0  # a run fails now sooner than hold its thread for longer
_LONGEST_TEXT = 500  # of an error, to search for its code

# By name, because each SDK brings its own HTTP library: httpx, httpx2, aiohttp or botocore.
_NETWORK_ERRORS = frozenset(
    {
        "APIConnectionError",
        "ClientConnectionError",
        "ClientPayloadError",
        "ConnectionError",
        "HTTPClientError",
        "ProtocolError",
        "NetworkError",
        "RemoteProtocolError",
        "TimeoutError",
        "TimeoutException",
    }
)
# An error inside a stream has no status of its own, so only its type or code tells what it is. Some
# integrations keep those in the exception's text alone.
_TRANSIENT_NAME = re.compile(
    r"\b(server_error|api_error|overloaded_error|server_is_overloaded|service_unavailable(_error)?|slow_down"
    r"|rate_limit_(error|exceeded)|timeout_error"
    r"|(throttling|serviceUnavailable|internalServer|modelStreamError|modelNotReady|modelTimeout)Exception)\b",
    re.IGNORECASE,
)
_CREDENTIAL_ERRORS = ("NoCredentialsError", "DefaultCredentialsError", "RefreshError")  # AWS's and Google's
_SPENT_QUOTA = "insufficient_quota"  # a 429 that waiting does not cure


def delay_before_retry(error: BaseException, failures: int, base_seconds: float) -> float | None:
    """None if another attempt would not help."""
    if not _is_transient(error):
        return None
    jitter = random.uniform(0, min(base_seconds, 1.0) / 2)
    backoff = min(base_seconds * 2.0 ** min(failures - 1, 32) + jitter, _LONGEST_BACKOFF)
    asked = max(map(_retry_after, causes(error)))
    return None if asked > _LONGEST_RETRY_AFTER else max(backoff, asked)


def blames_request(error: BaseException) -> bool:
    """Whether the provider, or its integration, refused what was in the request."""
    statuses = {error_status(cause) for cause in causes(error)} - {None}
    return bool(statuses & {400, 413, 415, 422}) if statuses else isinstance(error, ValueError | KeyError)


def is_outage(error: BaseException) -> bool:
    """Whether the fault is the provider's or the account's, so that another model could take the request."""
    statuses = {error_status(cause) for cause in causes(error)}
    if any(type(cause).__name__ in _CREDENTIAL_ERRORS for cause in causes(error)):
        return True
    return _is_transient(error) or bool(statuses & {401, 402, 403, 404, 429}) or _SPENT_QUOTA in str(error)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, IncompleteAnswer):
        return error.ending.kind == "failed"
    for cause in causes(error):
        names = f"{getattr(cause, 'type', '')} {getattr(cause, 'code', '')} {str(cause)[:_LONGEST_TEXT]}"
        if _SPENT_QUOTA in names:
            return False
        if status := error_status(cause):
            return status in (408, 424, 429) or (status >= 500 and status not in (501, 505))
        if getattr(cause, "is_retryable", False) or _TRANSIENT_NAME.search(names):
            return True
        if any(cls.__name__ in _NETWORK_ERRORS for cls in type(cause).__mro__):
            return True
    return False


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """LangChain wraps an SDK's errors."""
    for _ in range(5):
        if error is None:
            return
        yield error
        error = error.__cause__


def error_status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    found = (
        getattr(error, "status_code", None),
        getattr(response, "status_code", None),
        getattr(error, "code", None),
        _at(response, "ResponseMetadata", "HTTPStatusCode"),  # botocore's
    )
    numbers = (
        int(each) for each in found if isinstance(each, int | str) and re.fullmatch(r"\d{3}", f"{each}")
    )
    return next((each for each in numbers if 400 <= each < 600), None)


def _at(holder: Any, *keys: str) -> Any:
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder


def _retry_after(error: BaseException) -> float:
    details = _at(getattr(error, "details", None), "error", "details")
    for detail in details if isinstance(details, list) else ():  # Gemini's `RetryInfo`, such as "6.5s"
        if delay := re.fullmatch(r"(\d+(\.\d+)?)s", str(_at(detail, "retryDelay"))):
            return float(delay[1])
    headers = (
        getattr(getattr(error, "response", None), "headers", None) or getattr(error, "headers", None) or {}
    )
    for name, read in (
        ("retry-after-ms", lambda text: float(text) / 1000),
        ("retry-after", float),
        ("retry-after", lambda text: parsedate_to_datetime(text).timestamp() - time.time()),
    ):
        try:
            return max(0.0, float(read(headers.get(name, ""))))
        except (TypeError, ValueError):
            continue
    return 0.0
