"""What an assistant or a cron must meet to be saved."""

import json
from collections.abc import Mapping
from typing import Any

from ...errors import RequestError
from ..access.allowed import Allowed

MOST_BYTES = 256 * 2**10  # as JSON


def require_within_filter(allowed: Allowed, metadata: Mapping[str, Any]) -> None:
    """Otherwise a caller could put something into another's view."""
    if not allowed.matches(metadata):
        raise RequestError(403, "access_denied", "The metadata is outside what the `Auth` handler allows.")


def require_small(what: str, value: Any) -> None:
    if len(json.dumps(value, ensure_ascii=False).encode(errors="replace")) > MOST_BYTES:
        raise RequestError(413, "body_too_large", f"{what} can hold {MOST_BYTES} bytes of JSON.")


def no_owner(what: str) -> RequestError:
    message = f"No gate names this caller, so the {what} would be nobody's. Sign in, or send B4_API_KEY."
    return RequestError(403, "api_key_required", message)
