from functools import cache

from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import Runtime

from expenses.context import Context
from expenses.tools import file_claim

PROMPT = (
    "You help an employee to claim their expenses. Ask for whatever is missing, then file one claim "
    "for all of them. Give each night at a hotel as its own expense. Amounts are in {currency}."
)


@cache
def load_model():
    return ChatOpenAI(model="gpt-5-mini").bind_tools([file_claim])


async def assistant(state: MessagesState, runtime: Runtime[Context]):
    prompt = SystemMessage(PROMPT.format(currency=runtime.context.currency))
    return {"messages": [await load_model().ainvoke([prompt, *state["messages"]])]}


builder = StateGraph(MessagesState, context_schema=Context)
builder.add_node("assistant", assistant)
builder.add_node("tools", ToolNode([file_claim]))
builder.add_edge(START, "assistant")
builder.add_conditional_edges("assistant", tools_condition)
builder.add_edge("tools", "assistant")
graph = builder.compile()
