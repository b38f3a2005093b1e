"""The app in the working folder as plain LangChain agents. All of b4c's peers serve these."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model


def agents(checkpointer: Any = None) -> dict[str, Any]:
    """By folder name. They have the very tools that b4c compiles, and share one model client."""
    sys.path.insert(0, "src")
    model, built = init_chat_model(os.environ["BASELINE_MODEL"]), {}
    for route in Path("src/app").iterdir():
        names = [path.stem for path in route.glob("tools/*.py")]
        tools = [getattr(import_module(f"app.{route.name}.tools.{name}"), name) for name in names]
        built[route.name] = create_agent(model, tools, system_prompt="Be brief.", checkpointer=checkpointer)
    return built
