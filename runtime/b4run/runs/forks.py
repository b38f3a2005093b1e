"""A run that starts from an earlier checkpoint of its thread."""

from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph import START

from ..errors import RequestError
from ..routes.scope import at_checkpoint, root_config
from ..stores import Thread
from . import refusals


async def fork_point(saver: BaseCheckpointSaver[Any], thread_id: str, id: str) -> CheckpointTuple | None:
    """None if it is the thread's last checkpoint, where a run starts anyway."""
    root = root_config(thread_id)
    if not (saved := await saver.aget_tuple(at_checkpoint(root, id))):
        raise refusals.unknown_checkpoint()
    last = await saver.aget_tuple(root)
    return None if last and last.checkpoint["id"] == id else saved


def check_replay(saved: CheckpointTuple, thread: Thread, route: str, params: Mapping[str, Any]) -> None:
    """The gates judged this route with these parameters, so the steps that run again must be theirs."""
    values = saved.checkpoint["channel_values"]
    holders = [each for each in (values, values.get(START)) if isinstance(each, Mapping)]
    holders += [each["b4_params"] for each in holders if "b4_params" in each]
    if {*thread.routes} != {route} or any(
        each.get(name, value) != value for each in holders for name, value in params.items()
    ):
        message = "The checkpoint may be of another route or other parameters, so a fork of it needs `input`."
        raise RequestError(409, "replay_refused", message)
