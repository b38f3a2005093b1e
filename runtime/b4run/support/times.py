"""Times as they are stored and sent: UTC, to the millisecond."""

from datetime import UTC, datetime


def instant(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def timestamp() -> str:
    return instant(datetime.now(UTC))
