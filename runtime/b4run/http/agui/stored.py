"""Reads a thread for a caller whom the gates have admitted."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START

from ...errors import StoreError, describe
from ...langgraph_internals import INTERRUPT, RESUME
from ...routes import read_state, run_config
from ...routes.answers import CANCELLED
from ...routes.interrupts import pending
from ...routes.scope import at_checkpoint, root_config
from ...runs import Runner
from ...runs.approvals import Answers
from ...stores import Thread
from ...support.compat import Overwrite
from ...support.jsonable import jsonable
from ...support.logs import log
from .matching import Said, said


class Origin(NamedTuple):
    """Where a message came in."""

    checkpoint_id: str  # which has the state from just before it
    earlier: list[Said]  # in the same input
    message: Said
    input: Mapping[str, Any]

    @property
    def state(self) -> dict[str, Any]:
        """The fields that its request's `state` replaced."""
        names = (self.message.mark or {}).get("replaced", ())
        return {
            name: jsonable(each.value if isinstance(each, Overwrite) else each, lenient=True)
            for name, each in self.input.items()
            if name in names
        }


async def values_of(runner: Runner, thread: Thread, key: str, checkpoint_id: str | None = None) -> Any:
    config = at_checkpoint(run_config(thread.thread_id, thread.params), checkpoint_id)
    snapshot = await read_state(runner.programs[key], (await runner.store()).checkpointer, config)
    return snapshot.values if snapshot and isinstance(snapshot.values, dict) else {}


async def output_of(runner: Runner, thread: Thread, key: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Without the keys that a graph keeps to itself."""
    saver = (await runner.store()).checkpointer
    try:
        graph = await runner.programs[key].graph(saver, run_config(thread.thread_id, thread.params))
    except StoreError:
        raise
    except Exception as error:  # a factory can need the context that only a run has
        log.warning("%s cannot show a thread's state: %s", key, describe(error))
        return {}
    return {name: values[name] for name in graph.output_channels if name in values}


def messages_in(values: Any) -> list[Any]:
    messages = values.get("messages") if isinstance(values, dict) else None
    return messages if isinstance(messages, list) else []


def users_in(values: Any) -> list[Said]:
    return list(filter(None, map(said, messages_in(values))))


def is_conversation(value: Any) -> bool:
    """Whether it is a list of messages, as objects or as JSON."""
    match value:
        case [BaseMessage() | {"lc": 1, "id": [*_, "messages", _]}, *_]:
            return True
    return False


async def has_taken(runner: Runner, thread: Thread, answers: Answers) -> bool:
    """Whether an earlier request gave these very answers, so that this one is a retry."""
    left = {id: None if payload is CANCELLED else payload for id, payload in answers}
    if thread.status == "busy" or any(each["interruptId"] in left for each in thread.interrupts):
        return False
    for each in thread.approvals:
        if left.get(each["interruptId"], CANCELLED) == each["payload"]:
            del left[each["interruptId"]]
    # The answer to a graph's own `interrupt()` is kept only among the writes of the task that asked.
    saver, root, before = (await runner.store()).checkpointer, root_config(thread.thread_id), None
    while left and (page := [each async for each in saver.alist(root, before=before, limit=1)]):
        writes, before = page[0].pending_writes or (), page[0].config
        given = {task: value for task, name, value in writes if name == RESUME and isinstance(value, list)}
        for task, name, asked in writes:
            for id in (pending(each)["interruptId"] for each in (asked if name == INTERRUPT else ())):
                if id in left and given.get(task, [])[-1:] == [left[id]]:
                    del left[id]
        if page[0].metadata.get("source") == "input":
            break
    return not left


async def origin_of(runner: Runner, thread: Thread, message_id: str | None) -> Origin | None:
    found = await last_input(runner, thread)
    while found:
        config, given, input = found
        for at, each in enumerate(given):
            if each.id == message_id:
                return Origin(config["configurable"]["checkpoint_id"], given[:at], each, input)
        found = await last_input(runner, thread, config)
    return None


async def last_input(
    runner: Runner, thread: Thread, before: RunnableConfig | None = None
) -> tuple[RunnableConfig, list[Said], dict[str, Any]] | None:
    """Its checkpoint, its user messages as they came in, and the whole input."""
    saver, root = (await runner.store()).checkpointer, root_config(thread.thread_id)
    page = [each async for each in saver.alist(root, filter={"source": "input"}, before=before, limit=1)]
    if not page:
        return None
    values = page[0].checkpoint["channel_values"]
    # An input can repeat stored messages, to put a missing result among them.
    old = {each.id for each in users_in(values)}
    input = values[START] if isinstance(values.get(START), dict) else {}
    return page[0].config, [each for each in users_in(input) if each.id not in old], input
