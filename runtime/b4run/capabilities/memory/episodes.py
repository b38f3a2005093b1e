"""One episodic record for each run that settles."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from ...api.memory_records import now
from ...api.memory_store import walk
from ...api.store import Thread
from ...contract.memory import DEFAULT_EPISODE_CAP
from ...errors import describe
from ...memory import MemoryRecord, MemoryStore, Source
from ...memory.conditions import ThreadQuery
from ...memory.embedding import TIMEOUT_SECONDS
from ...memory.writes import memory_id
from ...support.logs import log
from ...support.times import read_instant
from .capability import LongTermMemory, one_line

_INPUT_CHARS, _SUMMARY_CHARS = 500, 200
_PATIENCE_SECONDS = TIMEOUT_SECONDS + 5  # so that an episode outlasts an embedder that hangs
_CLOCK_SKEW = timedelta(minutes=1)  # between replicas


class Episode:
    """The record of one run. `read_state` gives the thread's latest state."""

    def __init__(
        self,
        memory: LongTermMemory,
        config: RunnableConfig,
        read_state: Callable[[], Awaitable[StateSnapshot]],
    ) -> None:
        self._memory, self._config, self._read_state = memory, config, read_state
        self._settings = memory.collection.settings.get("episodes", {})

    @asynccontextmanager
    async def recording(self, is_cancelled: Callable[[], bool]) -> AsyncIterator[None]:
        """Wraps the run. One that pauses or is cancelled has not settled."""
        started = now()
        try:
            yield
        except Exception:
            if self._settings.get("include_failed_runs", True) and not is_cancelled():
                await self._try_to_record(started, "error")
            raise
        await self._try_to_record(started, "ok")

    async def _try_to_record(self, started: datetime, outcome: str) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._record(started, outcome)
        except Exception as error:
            log.warning("The episode of a run could not be recorded: %s", describe(error))

    async def _record(self, started: datetime, outcome: str) -> None:
        config, ended, state = self._config, now(), await self._read_state()
        if outcome == "ok" and (state.next or state.interrupts):
            return
        store, namespace, _ = await self._memory.place(config, state.values)
        input, tools = _last_turn(state.values.get("messages", ()))
        run_id = str(config["configurable"].get("run_id") or uuid.uuid4())
        seconds = (ended - started).total_seconds()
        count = f"{len(tools)} tool{'' if len(tools) == 1 else 's'}"
        record = MemoryRecord(
            id=memory_id(namespace, run_id),
            namespace=namespace,
            kind="episodic",
            content=f"run {outcome}: {one_line(input, _SUMMARY_CHARS)} ({count}, {seconds:.1f}s)",
            data={
                "input": input[:_INPUT_CHARS],
                "outcome": outcome,
                "toolsUsed": tools,
                "durationMs": round(seconds * 1000),
                "threadId": str(config["configurable"]["thread_id"]),
                "runId": run_id,
            },
            source=Source("run", run_id),
            created_at=ended,
            updated_at=ended,
            effective_at=started,
            expires_at=started + timedelta(seconds=self._settings.get("ttl_seconds", 30 * 86400)),
        )
        embedder = self._memory.collection.embedder
        await store.put(
            record, await embedder.document(record.content) if self._settings.get("embed") else None
        )
        await store.prune(ended, namespace, self._settings.get("cap", DEFAULT_EPISODE_CAP))


async def delete_episodes(store: MemoryStore, thread: Thread) -> None:
    """Each run can have another namespace, so the thread's episodes are looked for in all of them."""
    query = ThreadQuery(
        thread_id=thread.thread_id,
        kind="episodic",
        source_type="run",
        since=read_instant(thread.created_at) - _CLOCK_SKEW,
        until=read_instant(thread.updated_at) + _CLOCK_SKEW,
    )
    for id in [each.id async for each in walk(store, query) if each.data.get("threadId") == thread.thread_id]:
        await store.delete(id)


def _last_turn(messages: Sequence[BaseMessage]) -> tuple[str, list[str]]:
    """What the person last said, and the tools that were called since."""
    start = max((at for at, each in enumerate(messages) if isinstance(each, HumanMessage)), default=-1)
    answers = (each for each in messages[start + 1 :] if isinstance(each, AIMessage))
    tools = dict.fromkeys(call["name"] for each in answers for call in each.tool_calls)
    return str(messages[start].text) if start >= 0 else "", [*tools]
