"""Which failures of a model call are worth another attempt, and after how long."""

import random
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

_LONGEST_BACKOFF = 10.0
_LONGEST_RETRY_AFTER = 60.0  # a run fails now sooner than hold its thread for longer

# By name, because each SDK brings its own HTTP library: httpx, httpx2 or aiohttp.
_NETWORK_ERRORS = frozenset(
    {
        "APIConnectionError",
        "ClientConnectionError",
        "ClientPayloadError",
        "ConnectionError",
        "NetworkError",
        "RemoteProtocolError",
        "TimeoutError",
        "TimeoutException",
    }
)
_TRANSIENT_TYPES = ("server_error", "overloaded_error", "api_error", "rate_limit_error")


def delay_before_retry(error: BaseException, failures: int, base_seconds: float) -> float | None:
    """None if another attempt would not help."""
    if not _is_transient(error):
        return None
    jitter = random.uniform(0, min(base_seconds, 1.0) / 2)
    backoff = min(base_seconds * 2.0 ** min(failures - 1, 32) + jitter, _LONGEST_BACKOFF)
    asked = max(map(_retry_after, _causes(error)))
    return None if asked > _LONGEST_RETRY_AFTER else max(backoff, asked)


def blames_request(error: BaseException) -> bool:
    """Whether the provider, or its integration, refused what was in the request."""
    statuses = {_error_status(cause) for cause in _causes(error)} - {None}
    return bool(statuses & {400, 413, 415, 422}) if statuses else isinstance(error, ValueError | KeyError)


def is_outage(error: BaseException) -> bool:
    """Whether the fault is the provider's or the account's, so that another model could take the request."""
    statuses = {_error_status(cause) for cause in _causes(error)}
    return _is_transient(error) or bool(statuses & {401, 402, 403, 404, 429})


def _is_transient(error: BaseException) -> bool:
    for cause in _causes(error):
        if getattr(cause, "code", None) == "insufficient_quota":  # a 429 that waiting does not cure
            return False
        if status := _error_status(cause):
            return status in (408, 429) or (status >= 500 and status not in (501, 505))
        if getattr(cause, "is_retryable", False) or getattr(cause, "type", None) in _TRANSIENT_TYPES:
            return True
        if any(cls.__name__ in _NETWORK_ERRORS for cls in type(cause).__mro__):
            return True
    return False


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """LangChain wraps an SDK's errors."""
    for _ in range(5):
        if error is None:
            return
        yield error
        error = error.__cause__


def _error_status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    found = (
        getattr(error, "status_code", None),
        getattr(response, "status_code", None),
        getattr(error, "code", None),
    )
    return next((each for each in found if isinstance(each, int) and 400 <= each < 600), None)


def _retry_after(error: BaseException) -> float:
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
