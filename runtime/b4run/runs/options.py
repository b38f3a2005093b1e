"""What LangGraph's wire can ask of a run beyond its input: forks and state updates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import DEFAULT_RECURSION_LIMIT
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph import END, START, StateGraph

from ..errors import RequestError
from ..graphs.program import Graph, Program
from ..graphs.run_context import unstored
from ..graphs.scope import Tap, at_checkpoint
from ..stores import Thread
from . import refusals
from .jobs import Job


@dataclass(frozen=True, kw_only=True)
class Options:
    checkpoint_id: str | None = None  # to start from, in place of the thread's last
    tap: Tap | None = None
    most_steps: int | None = None  # the client's `recursion_limit`
    writes_only: bool = False  # the input goes into the state, and no node runs
    job: Job | None = None  # for a try of a background run


PLAIN = Options()


async def fork_point(saver: BaseCheckpointSaver[Any], thread_id: str, id: str) -> CheckpointTuple | None:
    """None if it is the thread's last checkpoint, where a run starts anyway."""
    root: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
    if not (saved := await saver.aget_tuple({"configurable": {**root["configurable"], "checkpoint_id": id}})):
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


def limited(program: Program, graph: Graph, config: RunnableConfig, steps: int) -> RunnableConfig:
    """A client can lower the route's own limit, and never raise it."""
    if steps >= (graph.config or {}).get("recursion_limit", DEFAULT_RECURSION_LIMIT):
        return config
    if program.route.kind == "agent":  # which counts its steps in its own way
        raise refusals.not_served("a `recursion_limit` below an agent's own")
    return {**config, "recursion_limit": steps}


def check_write(program: Program, graph: Graph, unfinished: bool) -> None:
    has_state = isinstance(getattr(graph, "builder", None), StateGraph)
    if program.route.kind not in ("agent", "graph") or not has_state:
        raise refusals.not_served("state updates for a route that has no state of its own")
    if unfinished:
        raise refusals.unfinished()


async def write_state(graph: Graph, config: RunnableConfig, input: Any) -> str:
    """As input, so that it passes for no node's work and skips none. Gives the new checkpoint's id."""
    config = unstored(graph, config)
    written = await graph.aupdate_state(config, input, as_node=START)
    config = at_checkpoint(config, written["configurable"]["checkpoint_id"])
    return str((await graph.aupdate_state(config, None, as_node=END))["configurable"]["checkpoint_id"])
