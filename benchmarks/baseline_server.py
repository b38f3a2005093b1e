"""What a team would write by hand: LangChain's agent and LangGraph's SQLite saver behind Starlette."""

import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from baseline_agents import agents
from langchain_core.load import dumpd
from langchain_core.messages import AIMessageChunk
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Any]]:
    folder = os.environ["B4_DATA_DIR"]
    os.makedirs(folder, exist_ok=True)
    async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.sqlite") as saver:
        yield {"agents": agents(saver)}


async def events(agent: Any, input: Any, thread_id: str) -> AsyncIterator[str]:
    output = None
    config = {"configurable": {"thread_id": thread_id}}
    async for mode, part in agent.astream(input, config, stream_mode=["messages", "values"]):
        if mode == "values":
            output = part
        elif isinstance(part[0], AIMessageChunk) and (text := part[0].text):
            yield f"event: chunk\ndata: {json.dumps(text)}\n\n"
    yield f"event: done\ndata: {json.dumps({'output': dumpd(output)})}\n\n"


async def run(request: Request) -> StreamingResponse:
    body = await request.json()
    frames = events(request.state.agents[body["route"]], body["input"], request.path_params["thread_id"])
    return StreamingResponse(frames, media_type="text/event-stream")


if __name__ == "__main__":
    app = Starlette(
        routes=[Route("/threads/{thread_id}/runs/stream", run, methods=["POST"])], lifespan=lifespan
    )
    # What a plain `pip install uvicorn` gives.
    uvicorn.run(app, port=int(sys.argv[1]), loop="asyncio", http="h11", access_log=False)
