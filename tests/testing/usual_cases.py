"""Ordinary uses of the test kit, as the files of an app. All of their tests must pass."""

# These join the app of docs/how-to/testing.md.
CONVERSATIONS = {
    "src/app/payouts/index.py": """
        from b4run import Agent

        agent = Agent(model="gpt-5-mini", tools={"approve": [{"tool": "pay_out", "by": ["manager"]}]})
    """,
    "src/app/payouts/tools/pay_out.py": '''
        from b4run import ToolContext


        def pay_out(cents: int, ctx: ToolContext) -> str:
            """Pay the customer."""
            assert ctx.principal
            return f"{cents} to {ctx.principal.id}"
    ''',
    "tests/test_payouts.py": """
        from b4c.testing import script
        from b4run import Principal


        def test_a_manager_lowers_a_payout(agent_harness):
            chat = agent_harness("/payouts", principal="ann")
            chat.run("Pay me", script().user("Pay me").calls_tool("pay_out", {"cents": 900}).replies("Done."))
            assert chat.resume("once").exception.reason == "approver_required"

            edit = {"decision": "once", "input": {"cents": 500}}
            done = chat.resume(edit, principal=Principal("mia", roles=["manager"]))
            assert done.tool_results[0].content == "500 to ann"
    """,
    "tests/test_threads.py": """
        from b4c.testing import script

        ADA = {"x-user": "ada"}
        BODY = {"route": "/support#agent", "input": {"messages": [{"role": "user", "content": "Hi"}]}}


        def test_turns_share_a_thread_until_a_reset(agent_harness):
            chat = agent_harness("/support", script().user("Hi").replies("Hello."))
            chat.run("Hi")
            assert len(chat.run("Thanks", script().user("Thanks").replies("Any time.")).messages) == 4
            chat.reset()
            assert len(chat.run("Hi").messages) == 2


        def test_a_thread_outlives_a_crash(subprocess_app):
            subprocess_app.add_fixtures(script().user("Hi").replies("Hello."))
            subprocess_app.client.post("/threads/t1/runs/wait", json=BODY, headers=ADA).raise_for_status()
            subprocess_app.restart(kill=True)
            state = subprocess_app.client.get("/threads/t1/state", headers=ADA).json()
            assert state["values"]["messages"][-1]["kwargs"]["content"] == "Hello."
    """,
}
SCENARIOS_AND_UNITS = {
    "src/app/orders/index.py": """
        from b4run import Agent

        agent = Agent(model="gpt-5-mini", system_prompt="Answer questions about orders.")
    """,
    "src/app/orders/run_test.py": """
        from b4c.testing import Scenario, script

        scenarios = [
            Scenario("greets", input="Hello", fixtures=script().user("Hello").replies("Which order?")),
        ]
    """,
    "src/app/notes/index.py": """
        from b4run import Agent

        agent = Agent(model="gpt-5-mini", system_prompt="Keep notes.")
    """,
    "src/app/notes/tools/save_note.py": '''
        from b4run import ToolContext


        async def save_note(name: str, body: str, ctx: ToolContext) -> int:
            """Save a note."""
            return (await ctx.fs.write_file(f"{name}.md", body))["bytes_written"]
    ''',
    "src/app/notes/test_save_note.py": """
        import pytest

        from .tools.save_note import save_note


        def test_it_writes_the_note(tool_harness):
            tool = tool_harness(save_note)
            assert tool.invoke(name="todo", body="ship it") == 7
            assert tool.workspace.read("todo.md") == "ship it"


        def test_it_stays_in_the_workspace(tool_harness):
            with pytest.raises(RuntimeError, match="Permission denied"):
                tool_harness("save_note", permissions={}).invoke(name="../todo", body="ship it")
    """,
    "src/lib/shouting.py": """
        class Shouting:
            def __init__(self, backend):
                self._backend = backend

            def __getattr__(self, name):
                return getattr(self._backend, name)

            async def read_file(self, path, ctx, **limits):
                return (await self._backend.read_file(path, ctx, **limits)).upper()
    """,
    "src/lib/test_shouting.py": """
        from lib.shouting import Shouting


        def test_plain_files(workspace_harness):
            workspace = workspace_harness()
            workspace.call(workspace.fs.write_file("logs/a.txt", "first"))
            assert workspace.files() == ["logs/a.txt"]


        def test_shouting(filesystem_harness):
            files = filesystem_harness(Shouting)
            files.write("a.txt", "hello")
            assert files.call(files.fs.read_file("a.txt")) == "HELLO"
            files.assert_forwards_all()
    """,
    "src/thread_access.py": """
        from b4run import ThreadAccess, deny, permit


        def owner_only(req):
            owner = req.thread and (req.thread.access or {}).get("owner")
            return permit() if owner and owner == req.headers.get("x-user") else deny()


        def create(req):
            return permit({"owner": req.headers["x-user"]}) if "x-user" in req.headers else deny()


        thread_access = ThreadAccess(create=create, fallback=owner_only)
    """,
    "src/test_thread_access.py": """
        def test_only_the_owner_reads(thread_access_harness):
            policy = thread_access_harness()
            thread = policy.thread(access=policy.check("create", headers={"x-user": "a"}).stamp)
            assert policy.check("read", thread, headers={"x-user": "a"}).allowed
            assert policy.check("read", thread, headers={"x-user": "b"}).status == 404
    """,
    "src/lib/test_memory.py": """
        from b4c.testing import fake_embedder, seed_memory


        def test_seeding(b4_app):
            namespace = {"workspace": "app", "route": "/notes"}
            [record] = seed_memory(b4_app, [{"namespace": namespace, "content": "Prefers French"}])
            assert record.namespace == "workspace=app|route=/notes"
            assert len(fake_embedder(dims=8).embed_query(record.content)) == 8
    """,
    "src/tools/find_order.py": '''
        def find_order(order_id: str) -> dict[str, str]:
            """Look up an order."""
            if not order_id.isdigit():
                raise ValueError("no such order")
            return {"id": order_id, "status": "shipped"}
    ''',
    "src/app/status/[tenant]/index.py": """
        async def workflow(state: dict, ctx) -> dict:
            return {"tenant": ctx.params["tenant"], "order": await ctx.tools.find_order(order_id=state["id"])}
    """,
    "src/app/status/[tenant]/run_test.py": """
        import os

        from b4c.testing import Scenario

        ORDER = {"tenant": "acme", "id": "7"}

        scenarios = [
            Scenario("finds an order", input=ORDER, output={"order": {"status": "shipped"}}),
            Scenario("refuses a bad id", input={**ORDER, "id": "x"}, error="no such order"),
            Scenario(
                "reports a lost parcel",
                input=ORDER,
                mock_tools={"find_order": lambda order_id: {"status": "lost"}},
                output={"order": {"status": "lost"}},
                check=lambda result: result.assert_called("find_order", {"order_id": "7"}, times=1),
            ),
            Scenario(
                "works on staging", input=ORDER, server=os.getenv("STAGING_URL"), output={"tenant": "acme"}
            ),
        ]
    """,
    "src/app/support/index.py": """
        from b4run import Agent

        agent = Agent(model="gpt-5-mini", system_prompt="Help with orders.")
    """,
    "src/app/support/run_test.py": """
        from unittest.mock import Mock

        from b4c.testing import Scenario, script

        find_order = Mock(return_value={"status": "lost"})


        def looked_it_up(result):
            find_order.assert_called_once_with(order_id="7")
            assert result.final_message == "It is lost."


        scenarios = [
            Scenario(
                "looks the order up",
                input="Where is 7?",
                fixtures=script()
                .user("Where is 7?")
                .calls_tool("find_order", {"order_id": "7"})
                .replies("It is lost."),
                mock_tools={"find_order": find_order},
                check=looked_it_up,
            ),
        ]
    """,
    "src/app/mail/index.py": """
        from b4run import Agent

        agent = Agent(model="gpt-5-mini", tools={"approve": ["find_order"]})
    """,
    "src/app/mail/saved_lost_test.py": """
        from b4c.testing import Scenario, ToolCallResult, script

        scenarios = [
            Scenario(
                "asks before it looks",
                input="Where is 7?",
                fixtures=script().user("Where is 7?").calls_tool("find_order", {"order_id": "7"})
                .replies("Lost."),
                tool_results=[ToolCallResult("find_order", '{"status": "lost"}')],
                answers={"find_order": ["once"]},
                check=lambda result: result.final_message == "Lost." and not result.interrupts,
            ),
        ]
    """,
}
