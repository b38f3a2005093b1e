"""What is kept of a sync call whose run was cancelled."""

import asyncio
import contextvars
import gc
import threading
import weakref

from b4run import ToolContext
from b4run.tools.injection import Invocation
from b4run.tools.sync_calls import SyncCall, _cancelled_calls


def test_a_kept_result_does_not_keep_its_runs_context():
    class Conversation: ...

    current, began, gate = contextvars.ContextVar("current"), threading.Event(), threading.Event()
    context, seen = ToolContext(thread_id="kept-context"), []

    def tool():
        seen.append(threading.current_thread())
        began.set()
        gate.wait()

    async def run():
        current.set(Conversation())
        seen.append(weakref.ref(current.get()))
        await SyncCall(Invocation(context, {}, {})).run(tool)

    async def cancel():
        task = asyncio.create_task(run())
        await asyncio.to_thread(began.wait)
        context.cancelled.set()
        task.cancel()
        await asyncio.wait([task])
        gate.set()
        await asyncio.to_thread(seen[1].join)

    async def check():
        await cancel()
        gc.collect()
        (key,) = [key for key in _cancelled_calls if key[0] == "kept-context"]
        assert (seen[0](), _cancelled_calls.pop(key).has_result) == (None, True)

    asyncio.run(check())
