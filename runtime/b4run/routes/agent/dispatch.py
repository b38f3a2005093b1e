"""Runs a subagent as a subgraph of its parent's `task` call, so it is saved and resumed with the root."""

import dataclasses
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, cast

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphBubbleUp

from ...capabilities.base import CallContext
from ...capabilities.subagents import Subagent
from ...contract.codes import Code
from ...errors import B4Error, InvalidValues, RunError, StoreError, describe, unexpected
from ...events import Emit, EventName
from ...models.endings import ending_of
from ...support.compat import is_invalid_resume
from ...support.jsonable import jsonable
from ...support.logs import log
from ...support.steps import recorded_step
from ..params import read_params
from ..scope import scope_of, with_scope
from .structured import CHANNEL

if TYPE_CHECKING:
    from .loop import Loop


async def child_has_begun() -> bool:
    """A subgraph's checkpoints are under the namespace of the task that runs it."""
    configurable = get_config()["configurable"]
    saver = configurable.get(CONFIG_KEY_CHECKPOINTER)
    place = {name: configurable.get(name) for name in ("thread_id", "checkpoint_ns")}
    return bool(saver and await saver.aget_tuple({"configurable": place}))


async def run_child(loop: "Loop", child: Subagent, input: str, ctx: CallContext) -> str:
    config = get_config()
    parent = scope_of(config)
    # A parameter that only the child has can come from the parent's state.
    known = {name: ctx.state[name] for name in loop.route.params if name in ctx.state}
    try:
        params = read_params(loop.route, {**known, **ctx.params}, {})
        await loop.prepare()
    except (B4Error, InvalidValues) as error:
        raise B4Error(
            f"the subagent `{child.name}` cannot be started: {error}", Code.SUBAGENT_UNAVAILABLE
        ) from None

    identity = {
        "call_id": ctx.tool_call_id,
        "subagent": child.name,
        "route_id": child.route_id,
        "depth": parent.depth + 1,
    }
    scope = dataclasses.replace(
        parent, emit=_forwarding(parent.emit, identity), depth=parent.depth + 1, call_id=ctx.tool_call_id
    )
    if parent.trail:
        parent.trail.on_subagent(ctx.tool_call_id, config["configurable"]["checkpoint_ns"])
    nested = {"parent_call_id": parent.call_id} if parent.call_id else {}
    parent.emit("subagent.start", {**identity, "description": child.description, **nested})
    try:
        child_config: RunnableConfig = {**with_scope(config, scope), "recursion_limit": loop.max_steps}
        with recorded_step("subagent", child.name, ctx.tool_call_id):
            answer = await _answer(loop, {**params, "messages": [HumanMessage(input)]}, child_config)
    except (GraphBubbleUp, StoreError):  # a pause, or a fault that the parent shares
        raise
    except Exception as error:
        if is_invalid_resume(error):
            raise
        cause = loop.explained(error)
        log.warning("The subagent %s failed in run %s: %s", child.route_id, parent.run_id, describe(cause))
        is_hidden = parent.principal and not isinstance(cause, RunError)
        reason = unexpected(parent.run_id) if is_hidden else describe(cause)
        parent.emit("subagent.end", {**identity, "error": reason})
        raise B4Error(f"the subagent `{child.name}` failed: {reason}") from None
    parent.emit("subagent.end", {**identity, "final_message": answer})
    return answer


async def _answer(loop: "Loop", input: dict[str, Any], config: RunnableConfig) -> str:
    graph, values = loop.as_subgraph, {}
    stream = graph.astream(
        input, config, stream_mode=["values", "updates"], output_keys=graph.output_channels
    )
    async with aclosing(cast(AsyncGenerator[Any, None], stream)) as parts:
        async for mode, data in parts:
            if mode == "values":
                values = data
            else:
                loop.announce(data, config)
    if values.get(CHANNEL) is not None:
        return json.dumps(jsonable(values[CHANNEL]), ensure_ascii=False)
    last = values["messages"][-1]
    is_refusal = isinstance(last, AIMessage) and ending_of(last).kind == "refused"
    return f"The subagent's model refused: {last.text}" if is_refusal else str(last.text) or "(no answer)"


def _forwarding(emit: Emit, identity: dict[str, Any]) -> Emit:
    def forward(name: EventName, data: Any, message_id: str | None = None) -> bool:
        if name.startswith("subagent."):  # a deeper child's, which has its own identity
            return emit(name, data)
        fields = {"data": data, "messageId": message_id} if isinstance(data, str) else data
        return emit(
            cast(EventName, "subagent." + ("token" if name == "chunk" else name)), {**fields, **identity}
        )

    return forward
