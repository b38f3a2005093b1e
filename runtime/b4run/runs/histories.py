"""Copies a thread's checkpoints to another thread, and prunes all but its last."""

import contextlib
import uuid
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.memory import InMemorySaver

from ..api.store import LOST_THREAD, SAVED_ASSISTANT, new_revision
from ..errors import RequestError, StoreError
from ..langgraph_internals import NULL_TASK_ID
from ..routes.scope import root_config
from ..stores import Store, Thread
from ..stores.checkpoints import config_of, key_of, writes_by_task
from . import refusals
from .files import ThreadFiles
from .owners import Caller, is_requester, kept_requester

Saver = BaseCheckpointSaver[Any]


async def copy_history(store: Store, source: Thread, new: Thread, copier: Caller) -> Thread:
    """Gives the thread `new` the source's history, and the routes and parameters that the gates judge."""
    saver = store.checkpointer
    copy = replace(new, route=source.route, routes=source.routes, params=source.params)
    is_own = is_requester(source, copier)
    if is_own and SAVED_ASSISTANT in source.metadata:
        copy = replace(copy, metadata={**copy.metadata, SAVED_ASSISTANT: source.metadata[SAVED_ASSISTANT]})
    # With no requester, the paused run would go on as whoever answers it.
    copy = replace(copy, requester=source.requester if is_own else kept_requester(copier, {}, whole=True))
    ended = copy.changed(
        status=source.status,
        unfinished=source.unfinished,
        interrupts=[{**each, "interruptId": uuid.uuid4().hex} for each in source.interrupts],
    )
    if asks_again := source.unfinished and await _involves_approval(saver, source):
        ended = ended.changed(interrupts=())
    async with held(store, new, copy, ended):
        try:
            await getattr(saver, "acopy_thread", _lacking)(source.thread_id, new.thread_id)
        except NotImplementedError:
            for saved in await all_checkpoints(saver, source.thread_id):
                await put_checkpoint(saver, new.thread_id, saved)
        await ThreadFiles(store, source).copy_to(new)
        if asks_again:
            await _restart_step(saver, new.thread_id)
        now = await store.get(source.thread_id)
        if now is None or now.revision != source.revision:  # the gates have not judged what a run added
            await saver.adelete_thread(new.thread_id)
            raise refusals.busy()
    return ended


async def keep_latest(store: Store, thread: Thread, ttl: Mapping[str, Any]) -> None:
    """`ttl` is the thread's own from then on. Raises `RequestError` if the history is still needed."""
    saver, id = store.checkpointer, thread.thread_id
    if thread.status == "busy":
        raise refusals.busy()
    if thread.unfinished:  # its history tells which approvals are spent
        raise RequestError(409, "thread_unfinished", "A thread whose run is unfinished needs its history.")
    async with held(store, thread, thread, replace(thread, ttl=ttl, revision=new_revision()).indexed()):
        last: dict[str, CheckpointTuple] = {}
        async for saved in saver.alist({"configurable": {"thread_id": id}}):
            if last.setdefault(key_of(saved.config)[1], saved) is saved and _has_deltas(saved):
                message = "The graph has a `DeltaChannel`, whose value is read from the thread's history."
                raise RequestError(409, "history_needed", message)
        try:
            await getattr(saver, "aprune", _lacking)([id], strategy="keep_latest")
        except NotImplementedError:
            if not isinstance(saver, InMemorySaver):  # elsewhere, a crash halfway would lose the state
                raise refusals.not_served("`keep_latest` for a checkpointer with no `aprune`") from None
            await saver.adelete_thread(id)
            for saved in last.values():
                await put_checkpoint(saver, id, saved._replace(parent_config=None))


def _has_deltas(saved: CheckpointTuple) -> bool:
    return bool(saved.metadata.get("counters_since_delta_snapshot"))


@contextlib.asynccontextmanager
async def held(store: Store, before: Thread, during: Thread, after: Thread) -> AsyncIterator[None]:
    """Keeps runs off the thread. If the work fails, the record is as it was."""
    claimed = during.changed(status="busy")
    if not await store.save(claimed, replacing=before):
        raise refusals.busy()
    try:
        yield
    except BaseException:
        await store.save(before, replacing=claimed)
        raise
    if not await store.save(after, replacing=claimed):
        raise StoreError(LOST_THREAD)


async def _involves_approval(saver: Saver, thread: Thread) -> bool:
    """Whether the unfinished turn waits for a permission, or has been given an approval."""
    if thread.answers or any("event" in each for each in thread.interrupts):
        return True
    if not thread.approvals:
        return False
    root = root_config(thread.thread_id)
    began = [each.checkpoint["ts"] async for each in saver.alist(root, filter={"source": "input"}, limit=1)]
    # To the second, since the two times are not spelled alike.
    return not began or bool(thread.approvals[-1]["answered_at"][:19] >= began[0][:19])


async def _restart_step(saver: Saver, thread_id: str) -> None:
    """A fork of the last checkpoint has new tasks, so their prompts have new ids and no answers."""
    if last := await saver.aget_tuple(root_config(thread_id)):
        writes = last.pending_writes or ()
        edits = [each for each in writes if each[0] == NULL_TASK_ID and each[1] not in WRITES_IDX_MAP]
        fork = last.checkpoint.copy()
        fork["id"] = str(uuid6())
        await put_checkpoint(saver, thread_id, last._replace(checkpoint=fork, pending_writes=edits))


async def all_checkpoints(saver: Saver, thread_id: str) -> list[CheckpointTuple]:
    """Oldest first, with the subgraphs'."""
    everywhere: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    return sorted([each async for each in saver.alist(everywhere)], key=lambda each: each.checkpoint["id"])


async def put_checkpoint(saver: Saver, thread_id: str, saved: CheckpointTuple) -> None:
    parent_id = key_of(saved.parent_config)[2] if saved.parent_config else ""
    parent = config_of((thread_id, key_of(saved.config)[1], parent_id))
    parent["configurable"]["checkpoint_id"] = parent_id or None
    address = await saver.aput(parent, saved.checkpoint, saved.metadata, saved.checkpoint["channel_versions"])
    for task in writes_by_task(saved):
        await saver.aput_writes(address, *task)


async def _lacking(*arguments: Any, **options: Any) -> None:
    """For a method that older versions of LangGraph's checkpointers do not declare."""
    raise NotImplementedError
