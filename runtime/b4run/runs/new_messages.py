"""A run's output with only the messages that it added or changed, for a client that has the others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from ..errors import StoreError
from ..routes.program import Graph, read_state
from ..support.jsonable import jsonable

REMOVED = "__removed__"


async def stored_messages(graph: Graph, saver: BaseCheckpointSaver[Any], config: RunnableConfig) -> list[Any]:
    """The thread's messages, as JSON data. They are a copy, since the run may edit its own in place."""
    try:
        values = (await graph.aget_state(config)).values
    except StoreError:
        raise
    except Exception:  # an unfinished step may not fit today's code, and new input replaces it anyway
        stored = await read_state(None, saver, config)
        values = stored.values if stored else None
    messages = values.get("messages") if isinstance(values, Mapping) else None
    return jsonable(messages, lenient=True) if isinstance(messages, list) else []


def with_new_messages(output: Any, earlier: Sequence[Any]) -> Any:
    """A client gets the whole list if it drops the removed ones, then replaces the others by id or appends.

    So a message that now follows a new one counts as removed, and as new.
    """
    if not (isinstance(output, dict) and isinstance(messages := output.get("messages"), list)):
        return output
    old_keys, keys = _keys(earlier), _keys(messages)
    places = {key: at for at, key in enumerate(old_keys)}
    new: list[Any] = []
    kept, last = 0, -1
    for key, message in zip(keys, messages, strict=True):
        if (at := places.get(key, -1)) <= last:
            break
        if message != earlier[at]:
            if isinstance(key, int):  # with no id, it cannot be replaced where it is
                break
            new.append(message)
        kept, last = kept + 1, at
    staying = set(keys[:kept])
    removed = [key for key in old_keys if key not in staying]
    return {**output, "messages": [*new, *messages[kept:]], **({REMOVED: removed} if removed else {})}


def _keys(messages: Sequence[Any]) -> list[str | int]:
    """Each one's id, or its position if it has no id of its own."""
    ids = [_id(each) for each in messages]
    counts = Counter(ids)
    return [id if id and counts[id] == 1 else at for at, id in enumerate(ids)]


def _id(message: Any) -> str | None:
    fields = message.get("kwargs", message) if isinstance(message, dict) else None
    id = fields.get("id") if isinstance(fields, dict) else None
    return id if isinstance(id, str) else None
