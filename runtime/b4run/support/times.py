"""Times as they are stored and sent: UTC, to the millisecond."""

from datetime import UTC, datetime


def instant(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def read_instant(text: str) -> datetime:
    """A date or a time in ISO 8601, which is in UTC unless it says otherwise. Raises `ValueError`."""
    time = datetime.fromisoformat(text)
    if not 1 < time.year < 9999:  # a change of zone, or the next midnight, would overflow
        raise ValueError("the year is out of range")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def timestamp() -> str:
    return instant(datetime.now(UTC))
