"""What changes while an agent works goes after the part of a request that providers cache."""

from itertools import pairwise

import pytest
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from b4c.testing.models.request import ModelRequest
from b4run.capabilities.base import CONTEXT_INTRODUCTION
from tests.support.apps import agent
from tests.support.model import calls
from tests.support.server import user

HOOK = """
from langchain.agents.middleware import wrap_model_call

@wrap_model_call
async def look(request, handler):
    assert "Current plan" not in str(request.messages)
    return await handler(request)
"""
MEMORY = """
from pydantic import BaseModel
from b4run import Memory

class Fact(BaseModel):
    subject: str

memory = Memory(kind="semantic", scope=["route"], schema=Fact, identity=["subject"])
"""
FILES = {
    "b4_config.py": 'from b4run import Config\nconfig = Config(memory={"writes": "auto"})\n',
    "src/app/plain/index.py": agent('system_prompt="Help."'),
    "src/app/hooked/index.py": HOOK + agent('system_prompt="Help.", agent_middleware=[look]'),
    **{f"src/app/{name}/plan.md": "- [ ] Look\n" for name in ("plain", "hooked")},
    **{f"src/app/{name}/memory.py": MEMORY for name in ("plain", "hooked")},
    "workspace/AGENTS.md": "Be brief.",
}


@pytest.mark.parametrize("name", ["plain", "hooked"])
def test_the_plan_a_memory_and_the_notes_change_after_the_prefix(server, model, thread, name):
    model.plays(
        calls("writeTodos", todos=[{"content": "Look", "status": "completed"}]),
        calls("remember", data={"subject": "tea"}, content="Ann likes oolong"),
        calls("writeFile", path="AGENTS.md", content=f"Be {name}."),
    )
    for _ in range(2):
        server.wait(f"/{name}#agent", user(), thread)
    *turn, next_turn = model.requests
    for earlier, later in pairwise(turn):
        prefix = earlier["messages"][:-1]
        assert (later["tools"], later["messages"][: len(prefix)]) == (earlier["tools"], prefix)
    for part in ("[completed] Look", "Ann likes oolong", f"Be {name}."):
        assert part in turn[-1]["messages"][-1]["content"]
    assert f"Be {name}." in next_turn["messages"][0]["content"]
    assert f"Be {name}." not in next_turn["messages"][-1]["content"]


CONTEXT = f"{CONTEXT_INTRODUCTION}\n\nCurrent plan"
ADDED = {"additional_kwargs": {"b4_context": True}}


@pytest.mark.parametrize(
    "sent",
    [
        [HumanMessage("Hi"), HumanMessage(CONTEXT, **ADDED)],
        [HumanMessage("Hi"), SystemMessage(CONTEXT, **ADDED)],
        [HumanMessage(f"Hi\n\n{CONTEXT}")],
        [HumanMessage([{"type": "text", "text": text} for text in ("Hi", CONTEXT)])],
        [HumanMessage("Hi"), ToolMessage(f"done\n\n{CONTEXT}", tool_call_id="1")],
    ],
)
def test_a_scripted_model_takes_it_for_part_of_the_system_prompt(sent):
    request = ModelRequest.of(object(), [SystemMessage("Help."), *sent], {})
    assert (request.user_message, request.system_prompt) == ("Hi", "Help.\n\nCurrent plan")
    assert request.messages[-1].text in ("Hi", "done")
