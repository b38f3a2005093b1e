"""Refuses to continue a run whose next step a deploy has removed. LangGraph would end it as a success."""

from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from ..langgraph_internals import waiting_nodes
from ..routes.program import Graph
from . import refusals


async def require_nodes(graph: Graph, saver: BaseCheckpointSaver[Any], state: StateSnapshot) -> None:
    """`state` must have been read with its subgraphs."""
    if state.created_at and (saved := await saver.aget_tuple(state.config)):
        for name in waiting_nodes(saved.checkpoint):
            if name not in graph.nodes:
                raise refusals.incompatible(
                    f"The thread's run waits at the node `{name}`, which the route no longer has. "
                    "Deploy code that has the node, or send new input to start again."
                )
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot):
            for subgraph in graph.nodes[task.name].subgraphs[:1]:
                if isinstance(subgraph, Pregel):
                    await require_nodes(subgraph, saver, task.state)
