"""The bounds of a recall, as a model writes them."""

import re
from datetime import UTC, datetime, timedelta

from ...errors import B4Error

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_RELATIVE = re.compile(r"-(\d+(?:\.\d+)?)([smhdw])")


def read_time(name: str, text: str | None, now: datetime) -> datetime | None:
    """A time with no zone is in UTC."""
    if not (text := (text or "").strip()):
        return None
    try:
        if text == "now":
            return now
        if relative := _RELATIVE.fullmatch(text):
            return now - timedelta(**{_UNITS[relative[2]]: float(relative[1])})
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        advice = "Use ISO 8601, or a time ago such as -30m, -24h, -7d or -2w."
        raise B4Error(f"`{name}` cannot be {text[:100]!r}. {advice}") from None
