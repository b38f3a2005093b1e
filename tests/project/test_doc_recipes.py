"""The manual's recipes for operators, run as they are printed."""

import asyncio

import pytest

from b4run.errors import B4Error
from b4run.memory import store_of
from tests.project.test_docs import example_app
from tests.support import forks
from tests.support.apps import REPOSITORY, agent
from tests.support.model import calls, says
from tests.support.server import Server, user

REMEMBERING = {
    "src/app/[tenant]/index.py": agent(),
    "src/app/[tenant]/memory.py": """
        import dataclasses
        from b4run import Memory

        @dataclasses.dataclass
        class Fact:
            subject: str

        memory = Memory(kind="semantic", scope=["tenant", "user"], schema=Fact)
    """,
    "b4_config.py": """
        from b4run import Config

        config = Config(memory={"resolve_scope": lambda ctx: {"tenant": ctx.params["tenant"], "user": "u"}})
    """,
}


def test_each_tenant_reviews_its_own_candidates(make_app, model):
    api = example_app(REPOSITORY / "docs/how-to/memory.md")["src/api.py"]
    bundle = make_app({**REMEMBERING, "src/api.py": api}).build()
    # In memory, a second store would be empty: only the agents' own can pass.
    with Server(bundle, {**model.env, "B4_STORE": "memory"}) as server:
        for tenant in ("acme", "acme2"):
            model.plays(calls("remember", data={"subject": tenant}, content=f"Of {tenant}"), says("Kept"))
            server.wait("/[tenant]#agent", user(tenant=tenant))
        acme, other = {"x-tenant": "acme"}, {"x-tenant": "acme2"}
        [record] = server.http.get("/review", headers=acme).json()["records"]
        assert record["content"] == "Of acme"
        assert server.http.get("/review").status_code == 401
        assert server.http.get("/review?cursor=x", headers=acme).status_code == 400

        path = f"/review/{record['id']}"
        assert server.http.post(path, headers=other).status_code == 404
        assert server.http.post(path, headers=acme).json()["action"] == "activated"
        assert server.http.post(path, headers=acme).status_code == 409
        model.plays()
        server.wait("/[tenant]#agent", user(tenant="acme"))
        assert "Of acme" in model.instructions(-1)


def test_a_request_with_no_store_behind_it_is_told_why():
    with pytest.raises(B4Error, match=r"B4_E5301.*src/api\.py"):
        asyncio.run(store_of({"type": "http"}))


def test_older_threads_get_a_stamp(make_app):
    files = example_app(REPOSITORY / "docs/how-to/access.md")
    files["b4_config.py"] = "from b4run import Config\nconfig = Config()\n"
    del files["src/middleware.py"]  # the older threads are from before any gate
    files["src/app/hello/index.py"] = "def workflow(state, ctx):\n    return state\n"
    policy = {"src/thread_access.py": files.pop("src/thread_access.py")}
    app, admin, ann = make_app(files), {"x-user": "admin"}, {"x-user": "ann"}
    with Server(app.build()) as server:
        old = server.http.post("/threads", json={"metadata": {"topic": "tea"}}).json()["thread_id"]
        server.kill()
        app.write(policy)
        app.build()
        server.start()
        new = server.http.post("/threads", headers=ann).json()["thread_id"]
        assert server.http.get(f"/threads/{old}", headers=admin).status_code == 404

        done = forks.run(["stamp_threads.py"], cwd=server.bundle, env=server.env)
        assert done.stdout == "0 left\n", done.stderr
        assert server.http.get(f"/threads/{old}", headers=admin).json()["metadata"]["topic"] == "tea"
        assert server.http.get(f"/threads/{old}", headers=ann).status_code == 404
        assert server.http.get(f"/threads/{new}", headers=ann).status_code == 200
