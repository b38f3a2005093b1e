"""What every replica does for the queue: recovers the work of dead ones, and drops DBOS's old records."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from dbos import DBOS

from ..errors import StoreError, describe
from ..support.logs import log
from .database import off_loop
from .replicas import Replicas

_KEPT = timedelta(hours=2)
_PRUNE_SECONDS = 60
_PRUNE_BATCH = 1000


async def keep_up(replicas: Replicas, wake: Callable[[], None], is_stopping: Callable[[], bool]) -> None:
    next_prune = time.monotonic() + _PRUNE_SECONDS
    while not is_stopping():
        try:
            if recovered := await off_loop(lambda: _recover(replicas)):
                log.info("Background runs taken over from a process that stopped: %d", recovered)
                wake()
            if time.monotonic() > next_prune and await off_loop(_prune) < _PRUNE_BATCH:
                await off_loop(replicas.announce)  # another may have taken this one for dead
                next_prune = time.monotonic() + _PRUNE_SECONDS
        except Exception as error:
            if not (is_stopping() or isinstance(error, StoreError)):
                log.warning("Cannot look for abandoned background runs: %s", describe(error))
        await asyncio.sleep(replicas.pause)


def _recover(replicas: Replicas) -> int:
    taken = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
    dead = replicas.dead_among({each.executor_id for each in taken if each.executor_id} - {replicas.name})
    return len(DBOS.recover_workflows(sorted(dead))) if dead else 0


def _prune() -> int:
    before = (datetime.now(UTC) - _KEPT).isoformat()
    old = DBOS.list_workflows(
        completed_before=before, limit=_PRUNE_BATCH, load_input=False, load_output=False
    )
    if old:
        DBOS.delete_workflows([each.workflow_id for each in old])
    return len(old)
