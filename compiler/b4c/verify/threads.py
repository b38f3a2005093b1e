"""Whether the stored threads would go on under this code. The tests are those that a run makes."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from typing import Any

from b4run.errors import B4Error, InvalidValues, RequestError, StateMismatch, describe
from b4run.routes import Program, Scope, load_programs, load_services, run_config
from b4run.routes.interrupts import as_raised
from b4run.runs import refusals
from b4run.runs.planning import check_continuation
from b4run.spec import AppSpec
from b4run.stores import Thread

from . import Check, Finding, ProbeInput, gather
from .stored_threads import NoStore, StoredThreads, open_threads

_MOST_NAMED = 20  # for each status
_DAMAGED: Finding = ("failed", "Its record is damaged, and cannot be read.")
_SECONDS = 80  # within the limit on all the probes


def check_threads(subject: ProbeInput) -> Check:
    if not subject.spec:
        return Check("threads", "skipped", ["The app's settings did not load."])
    if not (targets := {*subject.targets} - {"langgraph"}):
        return Check("threads", "skipped", ["On the langgraph target, the platform keeps the threads."])
    try:
        return asyncio.run(_check(subject.spec, has_disk=targets != {"edge"}))
    except NoStore as why:
        return Check("threads", "skipped", [str(why)])


async def _check(spec: AppSpec, has_disk: bool) -> Check:
    findings: list[Finding] = []
    counts = {"passed": 0, "warning": 0, "failed": 0}
    deadline = time.monotonic() + _SECONDS
    async with open_threads(spec.config, has_disk) as stored:
        programs = load_programs(load_services(spec, "server" if has_disk else "edge"))
        async for thread in stored.parked_first():
            if time.monotonic() > deadline:
                done = sum(counts.values())
                findings.append(("warning", f"Time ran out after {done:,} threads. Parked ones came first."))
                break
            if isinstance(thread, str):
                name, finding = f"`{thread}`", _DAMAGED
            else:
                name = f"`{thread.thread_id}` ({thread.route})"
                finding = await _judge(thread, programs, stored)
            status, why = finding
            counts[status] += 1
            if status != "passed" and counts[status] <= _MOST_NAMED:
                findings.append((status, f"{name}: {why}"))
    findings.sort(key=lambda each: each[0] != "failed")
    for name, what in (("failed", "would not go on"), ("warning", "have a warning")):
        if counts[name] > _MOST_NAMED:
            findings.append(("warning", f"{counts[name] - _MOST_NAMED:,} more threads {what}."))
    return gather("threads", findings, f"Every stored thread would go on ({counts['passed']:,}).")


async def _judge(thread: Thread, programs: Mapping[str, Program], stored: StoredThreads) -> Finding:
    is_parked = thread.unfinished and thread.status != "idle"
    if (program := programs.get(thread.route or "")) is None:
        # A thread that waits for nothing can go on with another route.
        status: Any = "failed" if is_parked else "warning" if thread.route else "passed"
        return status, str(refusals.route_gone())
    if not is_parked and program.route.kind != "agent":  # no other kind checks its state before new input
        return "passed", ""
    others = [each for key in thread.routes if (each := programs.get(key)) and each is not program]
    # With a scope, a graph's factory would be kept open for a run.
    scope = Scope(other_routes=others) if program.route.kind == "agent" else None
    config = run_config(thread.thread_id, thread.params, scope)
    try:
        graph = await program.graph(stored.checkpointer, config)
    except Exception as error:  # a factory can need the lifespan, or the context of a run
        return "warning", f"Its graph could not be made here: {describe(error)}"
    try:
        if is_parked:
            await check_continuation(program, graph, stored.checkpointer, config)
        else:
            program.check_stored(config, (await graph.aget_state(config)).values)
    except (B4Error, RequestError, StateMismatch) as error:
        return "failed", str(error)
    except Exception as error:
        return "failed", f"Its state cannot be read: {describe(error)}"
    faults = [why for each in thread.interrupts for why in _approval_faults(program, as_raised(each))]
    return ("failed", " ".join(faults)) if faults else ("passed", "")


def _approval_faults(program: Program, prompt: Any) -> Iterator[str]:
    """b4c's own prompts list their calls as those of LangChain's `HumanInTheLoopMiddleware` do."""
    calls = prompt.get("action_requests") if isinstance(prompt, Mapping) else None
    for call in calls if isinstance(calls, list) else ():
        if not (isinstance(call, Mapping) and "name" in call and isinstance(call.get("args"), Mapping)):
            continue
        name, route_id = str(call["name"]), prompt.get("routeId")
        waits = f"It waits for the approval of `{name}`"
        if program.lacks_tool(route_id, name):
            yield f"{waits}, which {f'`{route_id}`' if route_id else 'the route'} no longer has."
            continue
        try:
            program.check_edit(route_id, name, call["args"])
        except InvalidValues as error:
            yield f"{waits}, whose arguments no longer fit: {error}."
