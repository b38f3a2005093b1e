import json
import re

import pytest

from tests.support.apps import REPOSITORY
from tests.support.compiler import WORKFLOW, diagnose, diagnostics, emitted
from tests.support.hosts import LangGraphServer, LangGraphWire

ROUTE = {"src/app/a/index.py": WORKFLOW}
GATES = {
    "src/middleware.py": "def middleware(req): ...\n",
    "src/thread_access.py": "from vendor import thread_access\n",
}
AUTH = re.search(r"# src/auth.py\n(.*?)```", (REPOSITORY / "docs/how-to/deploy.md").read_text(), re.S)[1]


def settings(**own):
    return {"langgraph.json": b"\xef\xbb\xbf" + json.dumps(own, indent=1).replace("\n", "\r\n").encode()}


def merged(app):
    return json.loads(emitted(app, "langgraph")["langgraph.json"])


def test_the_apps_auth_guards_the_graphs_and_names_the_user(make_app):
    app = make_app({
        "src/app/who/index.py": '''
            from pydantic import BaseModel

            class Ask(BaseModel):
                polite: bool = True

            def workflow(state: Ask, ctx):
                return dict(ctx.middleware)
        ''',
        "src/lib/auth.py": AUTH,
        **settings(auth={"path": "./src/lib/auth.py:auth"}),
    })  # fmt: skip
    with LangGraphServer(app.build("langgraph"), {}) as server:
        assert server.http.post("/runs/wait", json={"assistant_id": "/who#workflow"}).status_code == 401
        wire = LangGraphWire(server, **{"x-user": "ann", "x-tenant": "red"})
        assert wire.run("/who#workflow", {}).items() >= {"identity": "red/ann", "tenant": "red"}.items()
        (assistant,) = wire.client.assistants.search()
        schemas = wire.client.assistants.get_schemas(assistant["assistant_id"])
        assert list(schemas["input_schema"]["properties"]) == ["polite"]

        red, blue = ({"x-user": "bo", "x-tenant": tenant} for tenant in ("red", "blue"))
        (thread,) = server.http.post("/threads/search", json={}, headers=red).json()
        assert server.http.post("/threads/search", json={}, headers=blue).json() == []
        assert server.http.get(f"/threads/{thread['thread_id']}/state", headers=blue).status_code == 404
        everything = {"namespace_prefix": []}
        assert server.http.post("/store/items/search", json=everything, headers=red).status_code == 403


@pytest.mark.parametrize(("file", "text"), [("LangGraph.json", "{}"), ("langgraph.json", '{"Auth": {}}')])
def test_an_auth_is_not_lost_to_letter_case(make_app, file, text):
    app = make_app({**ROUTE, file: text})
    assert diagnose(app, "langgraph") == [("B4_E1113", file)]
    assert diagnose(app) == []


def test_merging(make_app):
    own = settings(
        graphs={"old": "./old.py:graph"},
        dependencies=["."],
        env={"KEY": "hunter2"},
        python_version="3.12",
        store={"index": {"dims": 3, "embed": "src/lib/embed.py:embed"}},
        http={"app": "./web/app.py:app"},
    )
    app = make_app({**ROUTE, **own, "src/lib/embed.py": "", "web/app.py": "app = None\n", "old.py": ""})
    assert merged(app) == {
        "env": ".env",
        "python_version": "3.12",
        "store": {"index": {"dims": 3, "embed": "./lib/embed.py:embed"}},
        "http": {"app": "./web/app.py:app"},
        "dependencies": ["."],
        "graphs": {"/a#workflow": "./b4_graphs.py:a_workflow"},
    }
    assert emitted(app, "langgraph")["web/app.py"] == "app = None\n"
    assert [each.message.split("`")[-2] for each in diagnostics(app, "langgraph")] == ["graphs", "env"]


@pytest.mark.parametrize("own", [{}, {"auth": {}}, {"auth": {"openapi": {}}}])
def test_gates_are_refused_without_an_auth_that_runs(make_app, own):
    found = diagnose(make_app({**ROUTE, **GATES, **settings(**own)}), "langgraph")
    assert [each for each in found if each[0] == "B4_E1005"] == [("B4_E1005", file) for file in GATES]


def test_with_auth_the_gates_get_a_warning(make_app):
    app = make_app({**ROUTE, **GATES, "auth.py": AUTH, **settings(auth={"path": "./auth.py:auth"})})
    undeclared = ("B4_W1105", "src/thread_access.py")  # its `vendor`
    assert diagnose(app, "langgraph") == [*(("B4_W1103", file) for file in GATES), undeclared]


@pytest.mark.parametrize("content", ['{\n"a": 1,\n}', "[]", "[" * 100_000, b"\xff"], ids=range(4))
def test_a_broken_file_matters_only_to_this_target(make_app, content):
    app = make_app({**ROUTE, "langgraph.json": content})
    assert (diagnose(app, "langgraph"), diagnose(app, "server")) == ([("B4_E1113", "langgraph.json")], [])


def test_a_dotted_reference_names_the_module_in_the_bundle(make_app):
    app = make_app({**ROUTE, "src/lib/auth.py": AUTH, **settings(auth={"path": "src.lib.auth:auth"})})
    assert '"lib.auth:auth"' in emitted(app, "langgraph")["b4-auth.py"]


@pytest.mark.parametrize("reference", ["./auth.py:auth", "auth:auth"])
@pytest.mark.parametrize(
    ("source", "codes"),
    [
        ("def (", ["UNREADABLE"]),
        ("import users", ["IMPORT"]),
        ("from src.lib import db", ["IMPORT"]),
        ("import os\nfrom lib import db", []),
    ],
)
def test_a_copied_file_is_checked(make_app, reference, source, codes):
    files = {"auth.py": source, "users.py": "", "src/lib/db.py": "", **settings(auth={"path": reference})}
    assert [each.code.name for each in diagnostics(make_app(ROUTE | files), "langgraph")] == codes


def test_an_agents_state_with_no_thread_and_after_its_type_has_changed(make_app, tmp_path):
    changed = tmp_path / "changed"  # stands for a deploy
    app = make_app({
        "src/app/a/index.py": '''
            from langchain_core.language_models import FakeListChatModel

            from b4run import Agent

            class Model(FakeListChatModel):
                def bind_tools(self, tools, **options):
                    return self

            agent = Agent(model=Model(responses=["Hello."]), system_prompt="Greet.")
        ''',
        "src/app/a/state.py": f'''
            import os
            from typing import Annotated

            from pydantic import AfterValidator, BaseModel

            def known(colour):
                if colour == "blue" and os.path.exists({str(changed)!r}):
                    raise ValueError("no longer sold")
                return colour

            class State(BaseModel):
                colour: Annotated[str, AfterValidator(known)] | None = "red"
        ''',
    })  # fmt: skip
    hello = {"messages": [{"role": "user", "content": "hi"}]}
    blue = {**hello, "colour": "blue"}
    with LangGraphServer(app.build("langgraph"), {}) as server:
        client = LangGraphWire(server).client
        assert client.runs.wait(None, "/a#agent", input=hello)["colour"] == "red"
        assert client.runs.wait(None, "/a#agent", input=blue)["colour"] == "blue"

        thread = client.threads.create()["thread_id"]
        client.runs.wait(thread, "/a#agent", input=blue)
        unseen = client.threads.copy(thread)["thread_id"]  # a process checks each thread only once
        changed.touch()
        for input in (hello, None):
            with pytest.raises(Exception, match="stored `colour` does not fit"):
                client.runs.wait(unseen, "/a#agent", input=input)
