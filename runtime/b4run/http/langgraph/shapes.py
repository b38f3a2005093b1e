"""Values, checkpoints and interrupts, as LangGraph's server spells them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt, PregelTask, StateSnapshot

from ...errors import describe, redact
from ...routes.interrupts import as_raised
from ...support.jsonable import jsonable
from ..responses import run_header

# The fields that the main wire leaves out of a message when they are null.
_NULLS = {
    "AIMessage": ("usage_metadata",),
    "AIMessageChunk": ("usage_metadata", "chunk_position"),
    "ToolMessage": ("artifact",),
}


def plain(value: Any) -> Any:
    return _flattened(jsonable(value, lenient=True))


def _flattened(value: Any) -> Any:
    match value:
        case {"lc": 1, "id": ["langchain_core", "messages", str(kind)], "kwargs": dict(fields)}:
            return dict.fromkeys(("name", "id", *_NULLS.get(kind, ()))) | fields
        case dict():
            return {name: _flattened(each) for name, each in value.items()}
        case list():
            return [_flattened(each) for each in value]
    return value


def error_of(error: BaseException) -> Any:
    kind = type(error).__name__
    return plain({"error": kind, "message": describe(error).removeprefix(f"{kind}: ")})


def stored_error(text: str) -> dict[str, str]:
    """A checkpoint keeps a task's exception as its `repr`."""
    found = re.fullmatch(r"(\w+)\((['\"])(.*)\2\)", text, re.DOTALL)
    return {"error": found[1], "message": found[3]} if found else {"error": "Exception", "message": text}


def interrupts_of(records: Sequence[Mapping[str, Any]]) -> Any:
    return plain(
        [
            {"id": each["resumeKey"], "value": as_raised(each), "response_schema": each.get("schema")}
            for each in records
        ]
    )


def checkpoint(config: RunnableConfig | None) -> dict[str, Any] | None:
    names, given = ("thread_id", "checkpoint_ns", "checkpoint_id"), config["configurable"] if config else {}
    return {name: given[name] for name in names if name in given} or None


def state(snapshot: StateSnapshot | None, shown: Callable[[Any], Any] = lambda values: values) -> Any:
    """Not yet `plain`. `shown` gives what a client may see of the graph's values."""
    snapshot = snapshot or StateSnapshot({}, (), {}, None, None, None, (), ())
    own, parent = checkpoint(snapshot.config), checkpoint(snapshot.parent_config)
    return {
        "values": shown(snapshot.values),
        "next": snapshot.next,
        "tasks": [_task(each, shown) for each in snapshot.tasks],
        "metadata": snapshot.metadata,
        "created_at": snapshot.created_at,
        "checkpoint": own,
        "parent_checkpoint": parent,
        "interrupts": _raised(snapshot.interrupts),
        "checkpoint_id": own and own.get("checkpoint_id"),
        "parent_checkpoint_id": parent and parent["checkpoint_id"],
    }


def _task(task: PregelTask, shown: Callable[[Any], Any]) -> dict[str, Any]:
    inner = task.state
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": redact(str(task.error)) if task.error else None,
        "interrupts": _raised(task.interrupts),
        "checkpoint": None if isinstance(inner, StateSnapshot) else checkpoint(inner),
        "state": state(inner) if isinstance(inner, StateSnapshot) else None,
        "result": None if task.result is None else shown(task.result),
    }


def _raised(interrupts: Sequence[Interrupt]) -> list[dict[str, Any]]:
    """Unlike a run's answer, a state leaves out a `response_schema` that is null."""
    shown = [{"id": each.id, "value": each.value} for each in interrupts]
    for fields, each in zip(shown, interrupts, strict=True):
        if schema := getattr(each, "response_schema", None):  # only a newer LangGraph has it
            fields["response_schema"] = schema
    return shown


def location(thread_id: str, id: str) -> dict[str, str]:
    """Where the SDKs read the run's id."""
    return {"content-location": f"/threads/{quote(thread_id, safe='')}/runs/{id}", **run_header(id)}
