"""Tells a thread whose run waits for someone from one whose run was cancelled or crashed."""

from dataclasses import replace

from ..errors import StoreError, describe
from ..routes import run_config
from ..stores import Thread
from ..stores.runs import RunQuery
from ..support.logs import log
from . import jobs
from .resources import AppResources
from .rollback import last_run_id

_RECENT_RUNS = 100  # queued runs that were cancelled can be newer than the run that paused


async def is_paused(resources: AppResources, thread: Thread) -> bool:
    """Whether it waits on a prompt or at a static breakpoint. Its own record shows only the first."""
    if thread.interrupts:
        return True
    program = resources.programs.get(thread.route or "")
    if thread.status != "interrupted" or last_run_id(thread) or not program or program.route.kind != "graph":
        return False
    table = await resources.run_table()
    stopped = await table.search(RunQuery(thread=thread, status="interrupted"), _RECENT_RUNS)
    run_id = next((each.run_id for each in stopped if each.outcome == "paused"), None)
    if run_id and (record := await table.get(run_id)) and "interrupts" not in (record.detail or {}):
        return True
    # A copy, a change of state and an earlier release leave no record of a run, so the graph is asked.
    config = run_config(thread.thread_id, thread.params)
    try:
        graph = await program.graph((await resources.store()).checkpointer, config)
        return await jobs.is_at_breakpoint(graph, config, replace(thread, job={"after": ""}))
    except StoreError:
        raise
    except Exception as error:  # a factory can need the context that only a run has
        log.warning("%s cannot read a thread's state: %s", program.route.key, describe(error))
        return False
