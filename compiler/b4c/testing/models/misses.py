"""Fails a test whose script did not fit."""

from .session import Models


def raise_misses(models: Models, earlier: int) -> None:
    """A tool or a parent agent can swallow the error, and the test would pass on a wrong script."""
    __tracebackhide__ = True
    if misses := models.misses[earlier:]:
        raise AssertionError("\n\n".join(dict.fromkeys(misses)))
