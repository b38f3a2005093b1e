"""Comparisons for the conformance suites. They use no `assert`, which `python -O` drops."""

from collections.abc import Awaitable


def same(actual: object, expected: object, about: object = "") -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r:.2000}, got {actual!r:.2000}{_suffix(about)}")


async def refused(call: Awaitable[object], kind: type[Exception], about: object) -> None:
    try:
        await call
    except kind:
        return
    raise AssertionError(f"expected {kind.__name__}{_suffix(about)}")


def _suffix(about: object) -> str:
    return "" if about == "" else f" ({about})"
