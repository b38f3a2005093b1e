"""What a recorded run points at in its thread: the state that it left, and its subagents' messages."""

from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...routes import read_state, run_config
from ...routes.scope import at_checkpoint
from ...runs import Runner, refusals
from ...stores.runs import RunRecord
from ...support.jsonable import jsonable
from ..access.runs import READ_STATE, RunAccess
from ..access.threads import Access
from ..responses import json_response


def routes(access: Access, runner: Runner) -> list[Route]:
    runs = RunAccess(access, runner)

    async def read(request: Request) -> tuple[RunRecord, Mapping[str, Any]]:
        run = await runs.get(request, READ_STATE, request.path_params["id"], request.path_params["run"])
        return run.record, run.record.detail or {}

    async def state(request: Request) -> Response:
        record, detail = await read(request)
        if id := detail.get("checkpoint_after"):
            config = at_checkpoint(run_config(record.thread_id, record.params), id)
            saver = (await runner.store()).checkpointer
            if snapshot := await read_state(runner.programs.get(record.route), saver, config):
                return json_response({"values": jsonable(snapshot.values, lenient=True)})
        raise refusals.no_checkpoint()

    async def subagents(request: Request) -> Response:
        record, detail = await read(request)
        saver, found = (await runner.store()).checkpointer, []
        for namespace, call_id in detail.get("subagents", {}).items():
            place = {"thread_id": record.thread_id, "checkpoint_ns": namespace}
            if saved := await saver.aget_tuple({"configurable": place}):
                messages = jsonable(_messages(saved), lenient=True)
                found.append({"tool_call_id": call_id, "checkpoint_ns": namespace, "messages": messages})
        return json_response({"subagents": found})

    return [
        Route("/threads/{id}/runs/{run}/state", state),
        Route("/threads/{id}/runs/{run}/subagents", subagents),
    ]


def _messages(saved: CheckpointTuple) -> list[Any]:
    """With the results of the calls that finished while another was paused or stopped."""
    written = [value for _, channel, value in saved.pending_writes or () if channel == "messages"]
    results = [each for value in written if isinstance(value, list) for each in value]
    stored = saved.checkpoint["channel_values"].get("messages", ())
    return [*stored, *(each for each in results if getattr(each, "type", None) == "tool")]
