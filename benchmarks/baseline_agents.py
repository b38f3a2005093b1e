"""The app in the working folder as plain LangChain agents. Both of b4c's peers serve these."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def agents(checkpointer: Any = None) -> dict[str, Any]:
    """By folder name. They have the very tools that b4c compiles, and share one model client."""
    sys.path.insert(0, "src")
    model, built = ChatOpenAI(model="gpt-5-mini"), {}
    for route in Path("src/app").iterdir():
        names = [path.stem for path in route.glob("tools/*.py")]
        tools = [getattr(import_module(f"app.{route.name}.tools.{name}"), name) for name in names]
        built[route.name] = create_agent(model, tools, system_prompt="Be brief.", checkpointer=checkpointer)
    return built
