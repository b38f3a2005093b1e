"""An app of agents that hand work to each other."""

from tests.support.apps import agent
from tests.support.counting import counting_tool

LEAD = "src/app/lead/[tenant]"
POLICY = """
    subagents={"checked": writer, "outside": outside, "banned": banned},
    delegation={"rules": {
        "checked": {"action": "approve", "reason": "It writes to customers."},
        "outside": {"action": "constrain", "predicate": screen},
        "banned": {"action": "deny", "reason": "Retired."},
    }},
"""
IMPORTS = """
from app.outside.index import agent as outside
from .subagents.banned.index import agent as banned
from .subagents.writer.index import agent as writer

def screen(request, ctx):
    assert (ctx.subagent_route_id, ctx.params["tenant"]) == ("/outside", "acme")
    return request.input == request["input"] == "fine" or "Not that."
"""
FILES = {
    f"{LEAD}/index.py": agent(POLICY, IMPORTS),
    **counting_tool("mine", folder=f"{LEAD}/tools"),
    **counting_tool("audit"),
    f"{LEAD}/subagents/banned/index.py": agent(),
    f"{LEAD}/subagents/writer/index.py": agent('tools={"approve": ["audit"]}'),
    f"{LEAD}/subagents/clerk/index.py": agent(
        'description="Files things.", recursion_limit=8, '
        'tools={"approve": ["refund"], "allow": ["writeTodos"]}, '
        "system_prompt=lambda ctx: f\"Work for {ctx.params['tenant']}.\""
    ),
    f"{LEAD}/subagents/clerk/plan.md": "",
    **counting_tool("refund", folder=f"{LEAD}/subagents/clerk/tools"),
    f"{LEAD}/subagents/clerk/subagents/b/index.py": agent(),
    f"{LEAD}/subagents/clerk/subagents/b/subagents/c/index.py": agent(),
    f"{LEAD}/subagents/clerk/subagents/b/subagents/c/subagents/d/index.py": agent(),
    "src/app/outside/index.py": agent(),
    "src/app/outside/plan.md": "",
}
ROUTE = "/lead/[tenant]#agent"


def task(subagent, input):
    return "task", {"subagent": subagent, "input": input}
