"""Checks of two stores over one database, which stand for two processes."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from ...api.store import Store, Thread
from ...support.assertions import same
from .samples import ODD, appending, on, saved
from .threads import race

_SECONDS = 30  # in which a dead process's threads must be free


async def _soon(read: Callable[[], Awaitable[object]], expected: object, about: str) -> None:
    deadline = time.monotonic() + _SECONDS
    while (found := await read()) != expected and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    same(found, expected, about)


async def check_each_sees_what_the_other_wrote(one: Store, other: Store) -> None:
    same((await other.get("t"), list(await other.grants.patterns("bash"))), (None, []))  # it may cache this
    running = await saved(one, Thread("t", status="busy"))
    await appending(one).ainvoke({"rows": []}, on("t"))
    await one.grants.add("bash", "ls")
    same(await other.get("t"), running, "a thread that another process runs")
    same((await appending(other).aget_state(on("t"))).values, {"rows": [ODD]}, "its state")
    same(list(await other.grants.patterns("bash")), ["ls"], "another process's grant")


async def check_one_process_wins_a_thread(one: Store, other: Store) -> None:
    await race([one, other] * 6)


async def check_a_cancel_reaches_only_the_run_that_it_names(one: Store, other: Store) -> None:
    async def asked() -> list[str]:
        return list(await one.cancel_requests())

    await saved(one, Thread("bystander", status="busy"))
    running = await saved(one, Thread("t", status="busy"))
    await other.request_cancel(running)
    await _soon(asked, ["t"], "the owner's cancel requests")
    same(list(await other.cancel_requests()), [], "those of a process that runs nothing")
    ended = await saved(one, running.changed(status="idle"), running)
    await saved(one, ended.changed(status="busy"), ended)
    await other.request_cancel(running)
    same(await asked(), [], "a request for the thread's previous run")


async def check_a_thread_is_freed_when_its_process_is_gone(one: Store, other: Store) -> None:
    async def status() -> str | None:
        thread = await other.get("t")
        return thread.status if thread else None

    await saved(one, Thread("t", status="busy"))
    await one.close()
    await _soon(status, "interrupted", "a thread that was left busy")
    same(list(await other.search({}, "busy", 5, None)), [], "a search for busy threads")
    left = await other.search({}, "interrupted", 5, None)
    same([each.thread_id for each in left], ["t"], "a search for interrupted threads")
    await saved(other, left[0].changed(status="busy"), left[0])
    same(await status(), "busy", "a thread that was taken over")
