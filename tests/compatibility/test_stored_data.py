"""Every committed store opens under today's server, and the first with an app that has changed too."""

import asyncio
import shutil
from contextlib import contextmanager

import pytest

from b4run.commands.data_copy import copy_store
from b4run.stores.postgres import Settings
from tests.compatibility.stored import FACT, ITEM, ROUTE, STORED, decide
from tests.support.apps import App, agent
from tests.support.model import calls, says
from tests.support.postgres import Postgres, sql
from tests.support.server import Server, answer, messages, until, user

FORMATS = sorted(path.name for path in STORED.iterdir() if path.is_dir() and path.name != "app")
FIRST = ["1/sqlite", "1/postgres"]
LATER = [f"{name}/{kind}" for name in FORMATS[1:] for kind in ("sqlite", "postgres")]
LATER.append(f"{FORMATS[-1]}/copied")  # as by `b4c data copy`

# The route loses `mood`, `cancel` and its approvals, and gains `tier`, `notes` and `upgrade`.
CHANGES = {
    "src/app/support/index.py": agent(),
    "src/app/support/state.py": """
        from pydantic import BaseModel

        class State(BaseModel, extra="forbid"):
            orders: list[str] = []
            tier: str = "basic"
            notes: list[str] = ["new"]
    """,
    "src/app/support/tools/upgrade.py": '''
        from b4run import ToolResult

        def upgrade() -> ToolResult:
            """Upgrade the customer."""
            return ToolResult("Upgraded", state={"notes": ["upgraded"]})
    ''',
}
SIGN_IN = """
    from b4run import allow, reject

    def middleware(req):
        return allow({"user": req.headers["x-user"]}) if "x-user" in req.headers else reject(401)
"""


@pytest.fixture(scope="module")
def postgres():
    with Postgres(pgvector=True) as running:
        yield running


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    same, changed = (App(tmp_path_factory.mktemp("app") / "root", fixture="stored/app") for _ in range(2))
    changed.write(CHANGES)
    (changed.root / "src/app/support/tools/cancel.py").unlink()
    gated = App(tmp_path_factory.mktemp("app") / "root", {"src/middleware.py": SIGN_IN}, "stored/app")
    return {"same": same.build(), "changed": changed.build(), "gated": gated.build()}


@pytest.fixture(scope="module")
def serve(request, bundles, scripted, tmp_path_factory):
    @contextmanager
    def on_a_copy(app, store):
        name, kind = store.split("/")
        data = shutil.copytree(STORED / name, tmp_path_factory.mktemp("store") / "data")
        if kind == "sqlite":
            env = {"B4_DATA_DIR": str(data)}
        else:
            env = {"B4_DATABASE_URL": (url := request.getfixturevalue("postgres").new_database())}
            if kind == "copied":
                asyncio.run(copy_store(data, Settings(url)))
            else:
                sql(url, (data / "postgres.sql").read_text(encoding="utf-8"))
        with Server(bundles[app], {**scripted.env, **env}) as server:
            yield server

    return on_a_copy


class InEveryFormat:
    def test_a_finished_thread_reads_and_goes_on(self, server, model):
        assert server.status("finished") == "idle"
        state = server.state("finished")
        assert (state["orders"], state["mood"], answer(state)) == (["A1"], "glad", "All done")
        model.plays(says("Hello again"))
        output = server.wait(ROUTE, user("Back", orders=["A2"]), "finished")
        assert messages(output)[:-2] == messages(state)
        assert (output["orders"], answer(output)) == (["A1", "A2"], "Hello again")
        sent = [each["content"] for each in model.requests[0]["messages"]]
        assert all(text in sent for text in ("I am Zoë", "Sent: Welcome", "Cancelled A1", "All done"))

    def test_a_parked_approval_resumes(self, server, model):
        assert server.status("parked-refund") == "interrupted"
        assert server.pending("parked-refund")[0]["value"]["detail"]["toolName"] == "refund"
        events = decide(server, "parked-refund", "once")
        assert [each["content"] for each in events.results] == ["Refunded B2"]
        assert (events.output["orders"], server.status("parked-refund")) == (["B1", "B2"], "idle")

    def test_the_grant_covers_its_tool_and_no_other(self, server, model):
        model.plays(calls("notify", text="Hi"), calls("cancel", order="D4"))
        events = server.stream(ROUTE, user())
        assert [each["content"] for each in events.results] == ["Sent: Hi"]
        assert [each["detail"]["toolName"] for each in events.named("interrupt")] == ["cancel"]

    def test_a_memory_is_recalled(self, server, model):
        model.plays(calls("recall", query=FACT["value"]))
        (result,) = server.stream(ROUTE, user()).results
        assert "Zoë drinks oolong" in result["content"]
        assert "Zoë drinks oolong" in model.instructions()

    def test_a_store_item_is_found(self, server):
        found = server.http.post("/langgraph/store/items/search", json={"namespace_prefix": ["customers"]})
        assert [{key: item[key] for key in ITEM} for item in found.json()["items"]] == [ITEM]


class TestTheFirstFormat(InEveryFormat):
    @pytest.fixture(scope="class", params=FIRST)
    @classmethod
    def server(cls, request, serve):
        with serve("same", request.param) as running:
            yield running


class TestLaterFormats(InEveryFormat):
    @pytest.fixture(scope="class", params=LATER)
    @classmethod
    def server(cls, request, serve):
        with serve("same", request.param) as running:
            yield running

    def test_a_memory_is_recalled_by_its_embedding(self, server, model):
        model.plays(calls("recall", query="tea"), calls("recall", query="coffee"))
        near, far = server.stream(ROUTE, user()).results
        assert "Zoë drinks oolong" in near["content"]
        assert far["content"] == "(no memories found)"

    def test_a_finished_background_run_reads(self, server):
        (run,) = server.http.get("/threads/ran/runs").json()
        assert run["status"] == "success"
        assert [each["content"] for each in messages(run["output"])] == ["No hurry", "Done in the background"]

    def test_unfinished_background_runs_go_on_in_order(self, server):
        second, first = (
            server.http.get(f"/threads/queued/runs/{each['run_id']}/join").json()
            for each in server.http.get("/threads/queued/runs").json()
        )
        assert first["output"]["steps"] == ["first", "picked", "shipped"]
        assert second["output"]["steps"] == ["first", "picked", "shipped", "second", "picked", "shipped"]


class TestAChangedApp:
    @pytest.fixture(scope="class", params=FIRST)
    @classmethod
    def server(cls, request, serve):
        with serve("changed", request.param) as running:
            yield running

    def test_a_finished_thread_takes_the_new_fields_and_tool(self, server, model):
        assert answer(server.state("finished")) == "All done"
        model.plays(calls("upgrade"))
        output = server.wait(ROUTE, user("Upgrade me"), "finished")
        assert (output["orders"], output["tier"], output["notes"]) == (["A1"], "basic", ["new", "upgraded"])
        assert "mood" not in output
        assert "cancel" not in model.offered()
        assert "Cancelled A1" in [each["content"] for each in model.requests[0]["messages"]]

    def test_a_parked_approval_resumes_with_the_new_fields(self, server, model):
        model.plays(calls("upgrade"))
        events = decide(server, "parked-refund", "once")
        assert [each["content"] for each in events.results] == ["Refunded B2", "Upgraded"]
        output = events.output
        assert output["orders"] == ["B1", "B2"]
        assert (output["tier"], output["notes"]) == ("basic", ["new", "upgraded"])

    def test_an_approval_of_a_tool_that_is_gone_tells_the_model(self, server, model):
        model.plays(says("I cannot cancel it"))
        output = decide(server, "parked-cancel", "once").output
        (result,) = messages(output, "ToolMessage")
        assert result["status"] == "error"
        assert "cancel" in result["content"]
        assert (answer(output), server.status("parked-cancel")) == ("I cannot cancel it", "idle")


@pytest.mark.parametrize("store", ["2/sqlite", "2/postgres"])
def test_threads_and_grants_from_before_owners_stay_open_to_those_who_sign_in(serve, model, store):
    model.plays(calls("notify", text="Hi"))
    with serve("gated", store) as server:
        assert server.http.get("/threads/finished/state").status_code == 401
        for name in ("ann", "bob"):
            server.http.headers["x-user"] = name
            assert answer(server.state("finished")) == "All done"
        events = decide(server, "parked-refund", "once")
        assert [each["content"] for each in events.results] == ["Refunded B2", "Sent: Hi"]


def test_a_prompt_from_before_the_inbox_is_answered_there(serve, model):
    with serve("same", "2/sqlite") as server:
        refund, cancel = server.http.get("/b4/approvals").json()["approvals"]
        assert [each["detail"]["input"] for each in (refund, cancel)] == [{"order": "B2"}, {"order": "C3"}]
        edit = {"payload": {"decision": "once", "input": {"order": "B9"}}}
        assert server.http.post(f"/b4/approvals/{refund['interruptId']}", json=edit).status_code == 202
        until(lambda: server.status("parked-refund") == "idle")
        assert server.state("parked-refund")["orders"] == ["B1", "B9"]


def test_a_refusal_holds_after_the_tool_has_lost_its_approval(serve, model):
    model.plays(says("I may not refund it"))
    with serve("changed", FIRST[0]) as server:
        events = decide(server, "parked-refund", "deny")
    (result,) = events.results
    assert "refused by the user" in result["content"]
    assert events.output["orders"] == ["B1"]
