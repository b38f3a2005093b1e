"""A client with no URL, which calls the app that it runs in."""

import subprocess
import sys
import uuid

import pytest

from b4run import Principal
from b4run.client import Client
from tests.support.apps import App, agent
from tests.support.server import Server, until
from tests.users.people import AUTH, Person

FILES = {
    "b4_config.py": AUTH.format(options="server={'authenticate_api': False}, background={}"),
    "src/app/who/index.py": """
        def workflow(state, ctx):
            return ctx.principal and ctx.principal.id
    """,
    "src/app/call/index.py": """
        import asyncio
        from b4run.client import AsyncClient, Client, ClientError

        client, WHO = AsyncClient(), "/who#workflow"

        def blocking():
            with Client() as own:
                return [own.wait(None, WHO, {}), [*own.stream(None, WHO, {})][-1]["data"]["output"]]

        async def workflow(state, ctx):
            try:
                match state["how"]:
                    case "stream":
                        return [each async for each in client.stream(None, WHO, {})][-1]["data"]["output"]
                    case "thread":
                        return await asyncio.to_thread(blocking)
                    case "loop":
                        return blocking()
                    case "on":
                        return await client.wait(state.get("thread", ctx.thread_id), WHO, {})
                    case "again":
                        return [await client.wait(None, "/call#workflow", state)]
                    case "queue":
                        await client.submit(None, "/call#workflow", state)
            except ClientError as error:
                print("refused:", state["how"], error.reason, flush=True)
                return error.reason
            except Exception as error:
                return str(error)
    """,
    "src/api.py": """
        from starlette.applications import Starlette
        from starlette.responses import JSONResponse
        from starlette.routing import Route
        from b4run import Principal
        from b4run.client import AsyncClient, ClientError

        async def ask(request):
            name, thread = request.query_params.get("as"), request.query_params.get("on")
            async with AsyncClient(principal=name and Principal(name)) as client:
                try:
                    return JSONResponse(await client.wait(thread, "/who#workflow", {}))
                except ClientError as error:
                    return JSONResponse(error.status)

        app = Starlette(routes=[Route("/ask", ask)])
    """,
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App(tmp_path_factory.mktemp("own"), FILES)


@pytest.fixture(scope="module")
def server(app):
    with Server(app.build()) as server:
        yield server


def call(server, name, how, **more):
    return Person(server, name).run("/call#workflow", uuid.uuid4(), {"how": how, **more}).json()


def test_a_run_calls_as_its_principal_and_is_recorded(server):
    assert (call(server, "ann", "stream"), call(server, "eve", "thread")) == ("ann", ["eve", "eve"])
    runs = Person(server, "eve").get("/b4/runs").json()["runs"]
    assert sorted(each["route"] for each in runs) == ["/call#workflow", "/who#workflow", "/who#workflow"]


def test_it_reaches_neither_anothers_thread_nor_its_own(server):
    Person(server, "bob").run("/who#workflow", "bobs", {})
    assert call(server, "ann", "on", thread="bobs") == "thread_access_denied"
    assert call(server, "ann", "on") == "own_thread"


def test_the_blocking_client_refuses_the_event_loop(server):
    assert "use `AsyncClient()`" in call(server, "ann", "loop")


def test_recursion_is_bounded(server):
    assert call(server, "ann", "again") == [[[[[[[["too_deep"]]]]]]]]
    call(server, "ann", "queue")
    assert until(lambda: "refused: queue too_deep" in server.log)


def test_an_open_path_acts_as_its_caller_or_as_whom_it_names(server):
    stranger, ann = Person(server), Person(server, "ann")
    ann.run("/who#workflow", "anns", {})
    assert [each.get("/ask").json() for each in (stranger, ann)] == [401, "ann"]
    assert [each.get("/ask?as=cy").json() for each in (stranger, ann)] == ["cy", "cy"]
    assert ann.get("/ask?as=cy&on=anns").json() == 403


def test_it_needs_no_server(app):
    assert app.b4c("run", "/call", "--as", "ann", input='{"how": "thread"}').stdout.count('"ann"') == 2


def test_misuse_is_explained():
    script = "from b4run.client import Client; Client().health()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "only inside a b4c app" in done.stderr
    with pytest.raises(ValueError, match="need a URL"):
        Client(api_key="key")
    with pytest.raises(ValueError, match="no URL"):
        Client("http://localhost", principal=Principal("ann"))


def test_a_sync_tool_calls_under_the_test_kit(make_app):
    files = {
        "src/app/who/index.py": FILES["src/app/who/index.py"],
        "src/app/a/index.py": agent(),
        "src/app/a/tools/ask.py": """
            from b4run.client import Client

            def ask() -> str:
                return Client().wait(None, "/who#workflow", {})
        """,
        "tests/test_ask.py": """
            from b4c.testing import script

            def test_ask(agent_harness):
                model = script().user("Hi").calls_tool("ask", {}).replies("Done.")
                assert agent_harness("/a").run("Hi", model, principal="ann").tool_results[0].content == "ann"
        """,
    }
    assert "1 passed" in make_app(files).b4c("test").stdout
