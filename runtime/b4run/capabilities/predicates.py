"""Runs an author's `constrain` predicate. Whatever is not a clear yes, or a request to ask, is a no."""

import os
from typing import Any, Literal, NamedTuple

from ..api.agent import Predicate
from ..contract.scope import terms_faults
from ..contract.shapes import TEXT
from ..errors import describe
from ..permissions.gate import USUAL, Terms
from ..support.logs import log
from ..support.workers import call


class Ruling(NamedTuple):
    action: Literal["allow", "deny", "approve"]
    reason: str | None = None  # of a denial
    terms: Terms = USUAL  # of an approval


async def consult(predicate: Predicate, subject: Any, ctx: Any, name: str) -> Ruling:
    """`name` is for the log. The model never sees an exception: it can hold what the rule protects."""
    try:
        verdict = await call(predicate, subject, ctx)
    except Exception as error:
        details = error if os.environ.get("B4_DEBUG_CONSTRAINTS") else None
        why = describe(error) if details else f"{type(error).__name__}; B4_DEBUG_CONSTRAINTS=1 shows more"
        log.warning("The constraint on %s failed, so the call is denied (%s).", name, why, exc_info=details)
        return Ruling("deny", "its constraint failed")
    match verdict:
        case True:
            return Ruling("allow")
        case str():
            return Ruling("deny", verdict)
        case {"approve": True, **rest}:
            if not (fault := next(terms_faults(rest, (), reason=TEXT), None)):
                return Ruling("approve", terms=Terms.of(rest))  # type: ignore[arg-type]
            log.warning("The constraint on %s denies the call, because %s. %s", name, *fault[1:])
            return Ruling("deny", "its constraint failed")
    if verdict is not False:
        log.warning(
            "The constraint on %s returned a %s, so the call is denied.", name, type(verdict).__name__
        )
    return Ruling("deny", "its constraint did not allow it")
