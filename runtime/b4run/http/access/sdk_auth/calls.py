"""Calls a function of the `Auth`, and turns what it raises into the response."""

from collections.abc import Callable
from typing import Any

from langgraph_sdk import Auth
from starlette.exceptions import HTTPException

from ....errors import B4Error, RequestError
from ....support.logs import log
from ....support.workers import call
from ...responses import GateRefusal


async def consult(function: Callable[..., Any], name: str, /, **arguments: Any) -> Any:
    try:
        return await call(function, **arguments)
    except (Auth.exceptions.HTTPException, HTTPException) as error:
        raise GateRefusal(error.status_code, {"detail": error.detail}, error.headers) from None
    except AssertionError as error:  # LangGraph's own guides deny with `assert`
        raise forbidden(str(error)) from None
    except RequestError:  # from reading the body
        raise
    except Exception:
        log.exception("The %s raised an exception, so the request is refused.", name)
        raise B4Error(f"The {name} failed.") from None


def forbidden(why: str = "") -> GateRefusal:
    return GateRefusal(403, {"detail": why or "Forbidden"})


def failed(name: str, why: object) -> B4Error:
    log.error("The %s cannot be followed, so the request is refused: %s.", name, why)
    return B4Error(f"The {name} failed.")
