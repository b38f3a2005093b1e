"""One app on one server for every test here."""

import pytest
from langgraph_sdk import get_sync_client

from tests.support.apps import App, agent
from tests.support.counting import counting_tool
from tests.support.model import Model
from tests.support.server import Server

TALK = """
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langgraph.config import get_stream_writer
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import interrupt

    async def talk(state):
        said = state["messages"][-1].content
        if said == "fail":
            raise ValueError("no")
        answer = interrupt("Which?") if said == "ask" else "one two"
        get_stream_writer()({"heard": said})
        return {"messages": [await GenericFakeChatModel(messages=iter([answer])).ainvoke(said)]}

    graph = StateGraph(MessagesState).add_node(talk).add_edge(START, "talk").compile()
"""
FILES = {
    "src/app/talk/index.py": TALK,
    "src/app/a/index.py": agent('tools={"approve": ["refund"]}'),
    "src/app/a/subagents/clerk/index.py": agent('description="A clerk.", tools={"approve": ["pay"]}'),
    **counting_tool("pay", folder="src/app/a/subagents/clerk/tools"),
    **counting_tool("refund", "order: str = ''"),
    "src/app/staff/index.py": "def workflow(state):\n    return {'secret': 1}\n",
    "src/app/t/[tenant]/index.py": "def workflow(state):\n    return {'for': state['tenant']}\n",
    "src/app/made/index.py": """
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.types import interrupt

        client_context = ["tone"]

        def graph(config):
            said = "{name} {tone}".format(**config["configurable"])
            speak = lambda state: {"messages": [("ai", f"{said} {interrupt('Go?')}")]}
            return StateGraph(MessagesState).add_node("speak", speak).add_edge(START, "speak")
    """,
    "src/app/draft/index.py": """
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.types import interrupt

        class Given(MessagesState):
            text: str

        class State(Given):
            sent: str

        builder = StateGraph(State, input_schema=Given).add_edge(START, "review").add_edge("review", "send")
        builder.add_node("review", lambda state: {"messages": [interrupt("Send?")]})
        builder.add_node("send", lambda state: {"sent": state["text"]})
        graph = builder.compile(interrupt_before=["send"])
    """,
    "src/app/spin/index.py": """
        from langgraph.graph import START, MessagesState, StateGraph

        builder = StateGraph(MessagesState).add_node("spin", lambda state: {}).add_edge(START, "spin")
        graph = builder.add_edge("spin", "spin").compile().with_config(recursion_limit=5)
    """,
    "src/middleware.py": """
        from b4run import allow, reject

        def middleware(req):
            if req.route_id == "/staff" and "x-staff" not in req.headers:
                return reject(403, {"message": "Staff only"})
            return allow({"name": req.headers["x-user"]})  # not `user`: a principal is not shown exceptions
    """,
    "src/thread_access.py": """
        from b4run import ThreadAccess, deny, permit

        def owner(req):
            return permit() if req.thread and req.thread.access["by"] == req.headers["x-user"] else deny()

        thread_access = ThreadAccess(create=lambda req: permit({"by": req.headers["x-user"]}), fallback=owner)
    """,
}


@pytest.fixture(scope="package")
def scripted():
    with Model() as model:
        yield model


@pytest.fixture(scope="package")
def server(tmp_path_factory, scripted):
    bundle = App(tmp_path_factory.mktemp("app") / "root", FILES).build()
    with Server(bundle, scripted.env | {"B4_API_KEY": "key"}) as running:
        yield running


@pytest.fixture(scope="package")
def url(server):
    return str(server.http.base_url.join("/langgraph"))


@pytest.fixture(scope="package")
def client(url):
    with get_sync_client(url=url, api_key="key", headers={"x-user": "ann"}) as client:
        yield client


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]
