"""An app with a route of each kind, whose tools note each real call in `effects.log`."""

from tests.support.apps import agent


def tool(name, parameters, result):
    return f'''
        from lib.effects import note

        def {name}({parameters}):
            """Does it."""
            note("{name}")
            return {result}
    '''


def shop(log):
    return {
        "b4_config.py": """
            from b4run import Config, Principal

            def sign_in(req):
                name = req.headers.get("x-user")
                return Principal(name, ["manager"] if name == "mia" else []) if name else None

            config = Config(auth=sign_in)
        """,
        "src/lib/effects.py": f"""
            def note(name):
                with open({str(log)!r}, "a") as file:
                    print(name, file=file)
        """,
        "src/tools/find.py": tool("find", "order: str", '{"order": order, "share": 1 / len(order)}'),
        "src/app/desk/[shop]/index.py": agent(
            'tools={"approve": [{"tool": "refund", "by": ["manager"]}, "mail"]}'
        ),
        "src/app/desk/[shop]/tools/refund.py": tool(
            "refund", "cents: int, memo: str = ''", 'f"paid {cents}"'
        ),
        "src/app/desk/[shop]/tools/mail.py": tool("mail", "text: str", '"sent"'),
        "src/app/desk/[shop]/subagents/clerk/index.py": agent('description="Looks things up."'),
        "src/app/desk/[shop]/run_test.py": "def test_mine():\n    assert 1 + 1 == 2\n",
        "src/app/boss/index.py": agent('delegation={"default": "approve"}'),
        "src/app/boss/subagents/aide/index.py": agent('description="Helps.", tools={"approve": ["find"]}'),
        "src/app/unpriced/index.py": """
            from b4run import Agent

            agent = Agent(model="openai:in-house-7b")
        """,
        "src/app/div/[unit]/index.py": """
            async def workflow(state: dict, ctx) -> dict:
                if "order" in state:
                    return await ctx.tools.find(order=state["order"])
                if "random" in state:
                    return {"id": __import__("uuid").uuid4().hex}
                if "ask" in state:
                    from langchain_openai import ChatOpenAI

                    return {"length": len((await ChatOpenAI(model="gpt-5-mini").ainvoke("Hi")).text)}
                return {"share": 1 / state["n"], "unit": ctx.params["unit"]}
        """,
        "src/app/words/index.py": """
            from langchain_core.prompts import ChatPromptTemplate
            from langchain_openai import ChatOpenAI

            chain = ChatPromptTemplate.from_template("Rhyme {word}") | ChatOpenAI(model="gpt-5-mini")
        """,
        "src/app/review/index.py": """
            from langchain_openai import ChatOpenAI
            from langgraph.graph import START, MessagesState, StateGraph
            from langgraph.types import interrupt

            class State(MessagesState):
                verdict: str

            def write(state: State):
                return {"messages": [ChatOpenAI(model="gpt-5-mini").invoke(state["messages"])]}

            def judge(state: State):
                return {"verdict": interrupt("Is it good?")}

            graph = StateGraph(State).add_sequence([write, judge]).add_edge(START, "write").compile()
        """,
    }
