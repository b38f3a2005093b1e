"""Review over HTTP, through the Python client."""

import pytest

from b4run.client import Client, ClientError
from tests.support.apps import agent
from tests.support.model import calls, says
from tests.support.server import Server, user

MEMORY = """
    import dataclasses, datetime
    from b4run import Memory

    @dataclasses.dataclass
    class Step:
        task: str
        due: datetime.date

    memory = Memory(kind="procedural", scope=["workspace"], schema=Step, identity=["task"])
"""
FILES = {
    "src/app/a/index.py": agent(),
    "src/app/a/memory.py": MEMORY,
    "src/app/a/subagents/reader/index.py": agent('description="Reads.", tools={"allow": ["recall"]}'),
    "src/app/a/subagents/reader/memory.py": MEMORY,
}


def test_what_is_approved_reaches_a_subagent(make_app, model):
    with Server(make_app(FILES).build(), model.env) as server, Client(str(server.http.base_url)) as client:
        assert client.readiness()["checks"]["memory"] == {"status": "ok"}
        model.plays(
            *(
                calls("remember", data={"task": task, "due": "2030-01-02"}, content=task)
                for task in ("Pay", "Nap")
            )
        )
        client.wait(None, "/a#agent", user())
        ids = {each["content"]: each["id"] for each in client.memory_candidates()}
        assert client.approve_memory(ids["Pay"])["record"]["data"] == {"task": "Pay", "due": "2030-01-02"}
        client.reject_memory(ids["Nap"])
        for name, reason in (("Pay", "not_a_candidate"), ("Nap", "memory_not_found")):
            with pytest.raises(ClientError) as refused:
                client.reject_memory(ids[name])
            assert refused.value.reason == reason

        model.plays(calls("task", subagent="reader", input="Look"), says("Seen"), says("Done"))
        client.wait(None, "/a#agent", user())
        assert model.offered(-2) == ["recall"]
        assert f"- {ids['Pay']}: Pay" in model.instructions(-2) and "Nap" not in model.instructions(-2)
