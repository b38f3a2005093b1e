"""What LangGraph's wire or the background queue can ask of a run beyond its input."""

from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig

from ..langgraph_internals import DEFAULT_RECURSION_LIMIT
from ..routes.program import Graph, Program
from ..routes.scope import Tap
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


def limited(program: Program, graph: Graph, config: RunnableConfig, steps: int) -> RunnableConfig:
    """A client can lower the route's own limit, and never raise it."""
    if steps >= (graph.config or {}).get("recursion_limit", DEFAULT_RECURSION_LIMIT):
        return config
    if program.route.kind == "agent":  # which counts its steps in its own way
        raise refusals.not_served("a `recursion_limit` below an agent's own")
    return {**config, "recursion_limit": steps}
