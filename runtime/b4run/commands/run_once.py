"""`python -m b4run.commands.run_once ROUTE_KEY [--thread ID]`: one run, with JSON on stdin and on stdout.

Exit status: 0 fine, 1 a failed run or invalid input, 2 something is missing from the environment.
"""

import argparse
import asyncio
import json
import logging
import signal
import sys
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TextIO

from ..api.auth import Principal
from ..boot import starting
from ..contract.codes import Code
from ..errors import B4Error, RequestError, StoreError, describe
from ..spec import AppSpec
from ..support.logs import format_traceback, log
from ..support.shutdown import cleanup_seconds, end_tasks, finishes, start_watchdog
from ..support.workers import adopt_loop
from . import load_app, take_stdout
from .asking import NoAnswer, ask_at_terminal, how_to_answer

if TYPE_CHECKING:
    from ..runs import Caller, Runner
    from ..runs.run import Result, Run
    from ..stores import Thread


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m b4run.commands.run_once", description=__doc__)
    parser.add_argument("route")
    parser.add_argument("--thread", default=str(uuid.uuid4()))
    parser.add_argument("--as", dest="id", help="the principal; the operator by default")
    parser.add_argument("--role", dest="roles", action="append", default=[])
    parser.add_argument("--answers", type=json.loads, help="go on with the paused run: payloads by id")
    parser.add_argument("--no-hint", action="store_true", help="do not say how to answer a paused run")
    arguments = parser.parse_args()
    text = sys.stdin.buffer.read()
    with take_stdout() as stdout:
        app = load_app(parser)
        return asyncio.run(_run_and_end(app, arguments, text, stdout))


async def _run_and_end(app: AppSpec, arguments: argparse.Namespace, text: bytes, stdout: TextIO) -> int:
    status = await _run(app, arguments, text, stdout)
    stdout.flush()
    await end_tasks(status)
    return status


async def _run(app: AppSpec, arguments: argparse.Namespace, text: bytes, stdout: TextIO) -> int:
    with starting():
        from ..routes.interrupts import as_event
        from ..runs import Caller, Runner
        from ..runs.owners import reaches
        from ..runs.report import run_log
        from ..support.jsonable import loads

        runner, cleanup = Runner(app), cleanup_seconds()
    try:
        input: Any = loads(text) if text.strip() else None
    except ValueError as error:
        return _fail(f"The input is not valid JSON: {error}", 1)
    caller = Caller(Principal(arguments.id, arguments.roles)) if arguments.id else Caller(is_operator=True)
    adopt_loop()
    run_log.disabled = True  # the output says how the run ended
    log.addFilter(_shorten_record)
    try:
        try:
            await runner.open()
        except B4Error as error:
            return _fail(describe(error), 1)
        if arguments.answers is None:
            result = await _start(runner, arguments.route, arguments.thread, input, caller)
        else:
            result = await _resume(runner, arguments.route, arguments.thread, arguments.answers, caller)
        result = await _ask(runner, arguments.thread, caller, result)
        thread = await runner.find(arguments.thread)
    except RequestError as error:
        return _fail(str(error), 1)
    except StoreError as error:
        return _fail(describe(error), 2)
    finally:
        if not await finishes(runner.close(), cleanup):
            log.error("The app did not close within %g seconds (B4_CLEANUP_SECONDS).", cleanup)
            await runner.close_stores()
    if result.cancelled:
        return _fail("The run was cancelled.", 1)
    if result.error is not None:
        return _fail(describe(result.error), 2 if _is_environment(result.error) else 1)
    output = result.output
    if thread:
        is_owner = reaches(app, thread, caller)
        records = thread.waiting if is_owner else _theirs(app, thread, caller)
        waiting = [{**as_event(each), "value": each["value"]} for each in records]
        if not is_owner:  # an approver answers, and does not read the thread
            output = {"thread_id": thread.thread_id, "status": thread.status}
        if waiting:
            output = {**(output if isinstance(output, dict) else {}), "__interrupt__": waiting}
        if waiting and not arguments.no_hint:
            you = [f"--as={arguments.id}"] if arguments.id else []
            you += (f"--role={role}" for role in arguments.roles)
            print(how_to_answer(waiting, arguments.route, thread.thread_id, you), file=sys.stderr)
    print(json.dumps(output, ensure_ascii=False, indent=2), file=stdout)
    return 0


def _shorten_record(record: logging.LogRecord) -> bool:
    """Keeps the app's own frames of a traceback. A fault that needs none is dropped, as `_run` reports it."""
    if record.exc_info and record.exc_info[1] is not None:
        record.exc_text = format_traceback(record.exc_info[1], only_app=True)
    return not getattr(record, "self_explanatory", False)


async def _start(runner: "Runner", route: str, thread_id: str, input: Any, caller: "Caller") -> "Result":
    from ..runs.approvals import awaits_approval
    from ..runs.owners import require_owner
    from ..stores import Thread

    if found := await runner.find(thread_id):
        if input is None and awaits_approval(found):  # no input asks again, as it does for other prompts
            return await _resume(runner, route, thread_id, {}, caller)
        require_owner(runner.app, found, caller)
    return await _until_done(await runner.start(found or Thread(thread_id), route, input, caller, not found))


async def _resume(
    runner: "Runner", route: str, thread_id: str, answers: dict[str, Any], caller: "Caller"
) -> "Result":
    from ..runs import refusals
    from ..runs.owners import require_owner
    from ..runs.run import Result

    if not (thread := await runner.find(thread_id)):
        raise refusals.unknown_thread()
    named = answers or [each["interruptId"] for each in _theirs(runner.app, thread, caller)]
    require_owner(runner.app, thread, caller, named)
    waiting = {each["interruptId"] for each in thread.waiting}
    if thread.route != route or not thread.interrupts or not waiting >= answers.keys():
        which = "no prompt with this id" if answers else "no prompt"
        raise RequestError(404, "approval_not_found", f"The thread has {which} that waits on {route}.")
    # A process that died may have left the answers stored, and the run not begun.
    run = await runner.stored_answers.carry_out(thread)
    for id, payload in answers.items():
        run = await runner.answer(await runner.find(thread_id) or thread, id, payload, caller)
    return await _until_done(run) if run else Result()


async def _ask(runner: "Runner", thread_id: str, caller: "Caller", result: "Result") -> "Result":
    """For as long as the thread has a prompt that the caller may answer, and they do."""
    while result.error is None and not result.cancelled and (thread := await runner.find(thread_id)):
        if not (prompts := _theirs(runner.app, thread, caller)):
            break
        calls = prompts[0].get("review", {}).get("action_requests")
        try:
            payload = ask_at_terminal(prompts[0]["value"], calls[0]["args"] if calls else None)
            if run := await runner.answer(thread, prompts[0]["interruptId"], payload, caller):
                result = await _until_done(run)
        except NoAnswer:
            break
        except RequestError as error:
            if error.reason != "invalid_request":
                raise
            print(error, file=sys.stderr)
    return result


def _theirs(app: AppSpec, thread: "Thread", caller: "Caller") -> list[Mapping[str, Any]]:
    """The waiting prompts that the caller may answer."""
    from ..routes.interrupts import approver_roles
    from ..runs.approvals import may_approve
    from ..runs.owners import reaches

    def may_answer(roles: list[str]) -> bool:
        return may_approve(thread, roles, caller) if roles else reaches(app, thread, caller)

    return [each for each in thread.waiting if may_answer(approver_roles(each["value"]))]


async def _until_done(run: "Run") -> "Result":
    from ..runs.run import real_error

    loop = asyncio.get_running_loop()

    def stop(number: int, frame: object) -> None:
        start_watchdog(cleanup_seconds())
        loop.call_soon_threadsafe(run.cancel)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)  # the loop's own handlers do not run while a tool blocks it
    result = await run.result()
    for number in (signal.SIGINT, signal.SIGTERM):  # at a question, nothing is left to save
        signal.signal(number, signal.SIG_DFL)
    return replace(result, error=real_error(run, result.error))


def _is_environment(error: BaseException) -> bool:
    missing = isinstance(error, B4Error) and error.code in (Code.API_KEY, Code.PROVIDER_MISSING)
    return missing or isinstance(error, StoreError)


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
