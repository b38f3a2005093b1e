"""What a team would write by hand: LangChain's agent and LangGraph's SQLite saver behind Starlette."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from langchain.agents import create_agent
from langchain_core.load import dumpd
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route


async def track(parcel: str) -> str:
    """Say where a parcel is."""
    return "in the van"


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[dict[str, Any]]:
    folder = os.environ["B4_DATA_DIR"]
    os.makedirs(folder, exist_ok=True)
    async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.sqlite") as saver:
        model = ChatOpenAI(model="gpt-5-mini")
        yield {"agent": create_agent(model, [track], system_prompt="Be brief.", checkpointer=saver)}


async def events(agent: Any, input: Any, thread_id: str) -> AsyncIterator[str]:
    output = None
    config = {"configurable": {"thread_id": thread_id}}
    async for mode, part in agent.astream(input, config, stream_mode=["messages", "values"]):
        if mode == "values":
            output = part
        elif isinstance(part[0], AIMessageChunk) and part[0].content:
            yield f"event: chunk\ndata: {json.dumps(part[0].content)}\n\n"
    yield f"event: done\ndata: {json.dumps({'output': dumpd(output)})}\n\n"


async def run(request: Request) -> StreamingResponse:
    frames = events(request.state.agent, (await request.json())["input"], request.path_params["thread_id"])
    return StreamingResponse(frames, media_type="text/event-stream")


if __name__ == "__main__":
    app = Starlette(
        routes=[Route("/threads/{thread_id}/runs/stream", run, methods=["POST"])], lifespan=lifespan
    )
    # What a plain `pip install uvicorn` gives.
    uvicorn.run(app, port=0, loop="asyncio", http="h11", access_log=False)
