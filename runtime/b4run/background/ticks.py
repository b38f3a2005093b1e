"""Turns a schedule's tick into a run on a new thread."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime

from ..auth import Principal
from ..errors import RequestError, StoreError
from ..logs import log
from ..runs import Caller, Runner
from ..runs.owners import new_owner
from ..stores import Thread
from .records import id_from
from .schedules import Entry

_PAUSE_SECONDS = 0.5


async def fire(runner: Runner, submit: Callable[..., Awaitable[object]], entry: Entry, due: datetime) -> bool:
    """False if the server is stopping first. The ids follow from the tick, so a repeat adds nothing."""
    thread_id = id_from(f"{entry['route_id']} {due.timestamp()}")
    caller = Caller(Principal(**entry["principal"]) if "principal" in entry else None)
    owner = new_owner(runner.app, caller.principal)
    new = Thread(thread_id, {"schedule": entry["route_id"]}, owner=owner).indexed()
    while not runner.draining:
        try:
            made = await runner.find(thread_id)
            await submit(
                made or new, entry["route"], entry["input"], caller, not made, idempotency_key="tick"
            )
        except StoreError:
            await asyncio.sleep(_PAUSE_SECONDS)
            continue
        except RequestError as error:
            if error.reason == "shutting_down":
                break
            log.error("The schedule of %s skipped its tick at %s: %s", entry["route_id"], due, error)
        return True
    return False
