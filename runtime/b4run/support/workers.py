"""Runs the app's sync code off the event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from .steps import collector, current_step

T = TypeVar("T")


class Workers(ThreadPoolExecutor):
    """A daemon thread for each call.

    A fixed pool would queue every run behind a few slow tools, and the standard pool's threads keep the
    process alive for as long as one of them is stuck. It is a subclass because asyncio insists on one.
    """

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        steps, step = collector.get(), current_step.get()

        def work() -> None:
            # `run_in_executor` passes on no context, and a model call made there is still the run's.
            collector.set(steps)
            current_step.set(step)
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **kwargs))
                except (StopIteration, SystemExit) as error:
                    future.set_exception(_contained(error))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=work, name="b4run-worker", daemon=True).start()
        return future


_workers = Workers()


def adopt_loop() -> None:
    """For a loop that is the runtime's own."""
    loop = asyncio.get_running_loop()
    loop.set_default_executor(Workers())  # LangGraph runs sync nodes there, and the default has few threads
    loop.set_task_factory(_task)


def start_loop_thread(name: str) -> asyncio.AbstractEventLoop:
    """A new event loop on a daemon thread, which runs until it is stopped or the process ends.

    anyio's blocking portal does not serve here. It must be left like any context manager, and leaving
    blocks. Its calls also share one task group, so a `BaseException` in one of them, such as pytest's
    `fail`, cancels the others and ends the loop.
    """
    loop = asyncio.new_event_loop()
    loop.call_soon(adopt_loop)

    def run() -> None:
        loop.run_forever()
        loop.close()

    threading.Thread(target=run, name=name, daemon=True).start()
    return loop


def _task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    """asyncio lets `sys.exit()` in any task end the process. argparse and click exit that way."""

    async def contained() -> Any:
        try:
            return await coroutine
        except SystemExit as error:
            raise _contained(error) from error

    task = asyncio.Task(contained(), loop=loop, **options)
    task.add_done_callback(lambda _: coroutine.close())  # if it was cancelled before it began
    return task


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a sync or async function of the app."""
    try:
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        context = contextvars.copy_context()
        result = await asyncio.wrap_future(_workers.submit(context.run, function, *args, **kwargs))
        # A sync decorator can wrap an async function.
        return await result if inspect.isawaitable(result) else result
    except SystemExit as error:
        raise _contained(error) from error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise _contained(error) from error  # something that it awaited was cancelled, and the run was not


def _contained(error: BaseException) -> RuntimeError:
    """As they are, these exceptions would stop the event loop or leave a future pending for ever."""
    contained = RuntimeError(f"the function raised {error!r}")
    contained.__cause__ = error
    return contained
