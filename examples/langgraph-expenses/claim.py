"""Files a claim through LangGraph's own client: `python claim.py URL TEXT`."""

import sys

from langgraph_sdk import get_sync_client

url, text = sys.argv[1:]
context = {"currency": "GBP"}  # a run does not keep it, so a resume sends it again

with get_sync_client(url=url) as client:
    thread = client.threads.create()["thread_id"]
    message = {"role": "user", "content": text}
    state = client.runs.wait(thread, "expenses", input={"messages": [message]}, context=context)
    while questions := state.get("__interrupt__"):
        answers = {each["id"]: input(f"{each['value']['question']} [yes/no] ") for each in questions}
        state = client.runs.wait(thread, "expenses", command={"resume": answers}, context=context)
    print(state["messages"][-1]["content"])
