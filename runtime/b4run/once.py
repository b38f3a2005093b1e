"""`python -m b4run.once ROUTE_KEY [--thread ID]`: one run, with JSON on stdin and on stdout.

Exit status: 0 fine, 1 a failed run or invalid input, 2 something is missing from the environment.
"""

import argparse
import asyncio
import json
import signal
import sys
import uuid
from typing import TYPE_CHECKING, Any, TextIO

from .asking import NOT_ASKED, ask_at_terminal
from .boot import starting
from .command import load_app, take_stdout
from .contract.codes import Code
from .errors import B4Error, RequestError, StoreError, describe
from .logs import log
from .spec import AppSpec
from .workers import adopt_loop

if TYPE_CHECKING:
    from .runs.run import Result, Run


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m b4run.once", description=__doc__)
    parser.add_argument("route")
    parser.add_argument("--thread", default=str(uuid.uuid4()))
    arguments = parser.parse_args()
    text = sys.stdin.buffer.read()
    with take_stdout() as stdout:
        app = load_app(parser)
        return asyncio.run(_run(app, arguments.route, arguments.thread, text, stdout))


async def _run(app: AppSpec, route: str, thread_id: str, text: bytes, stdout: TextIO) -> int:
    with starting():
        from .jsonable import loads
        from .runs import Caller, Runner
        from .runs.report import run_log
        from .stores import Thread

        runner = Runner(app)
    try:
        input: Any = loads(text) if text.strip() else None
    except ValueError as error:
        return _fail(f"The input is not valid JSON: {error}", 1)
    adopt_loop()
    run_log.disabled = True  # the output says how the run ended
    # A fault that needs no traceback is reported below, once.
    log.addFilter(lambda record: not getattr(record, "self_explanatory", False))
    try:
        try:
            await runner.open()
        except B4Error as error:
            return _fail(describe(error), 1)
        found = await runner.find(thread_id)
        result = await _until_done(
            await runner.start(found or Thread(thread_id), route, input, Caller(is_operator=True), not found)
        )
        while result.interrupts and (answers := ask_at_terminal(result.interrupts)):
            paused = await runner.find(thread_id) or Thread(thread_id)
            result = await _until_done(await runner.resume(paused, answers, Caller(is_operator=True)))
    except RequestError as error:
        return _fail(str(error), 1)
    except StoreError as error:
        return _fail(describe(error), 2)
    finally:
        await runner.close()
    if result.cancelled:
        return _fail("The run was cancelled.", 1)
    if result.error is not None:
        return _fail(describe(result.error), 2 if _is_environment(result.error) else 1)
    if result.interrupts:
        print(f"{NOT_ASKED} Its thread is {thread_id}.", file=sys.stderr)
    print(json.dumps(result.output, ensure_ascii=False, indent=2), file=stdout)
    return 0


async def _until_done(run: "Run") -> "Result":
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, run.cancel)
    result = await run.result()
    for number in (signal.SIGINT, signal.SIGTERM):  # at a question, nothing is left to save
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)
    return result


def _is_environment(error: BaseException) -> bool:
    missing = isinstance(error, B4Error) and error.code in (Code.API_KEY, Code.PROVIDER_MISSING)
    return missing or isinstance(error, StoreError)


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
