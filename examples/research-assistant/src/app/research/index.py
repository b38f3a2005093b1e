from b4run import Agent

agent = Agent(
    model="gpt-5-mini",
    system_prompt=(
        "You answer questions from a corpus of documents. Keep your plan up to date. "
        "Look up a simple question yourself. Split a wide one, and give each part to the researcher. "
        "Remember how the user wants reports written. Save a report only when you are asked to."
    ),
    # With writeFile or runBash, the model could write a report without the approval.
    tools={"approve": ["save_report"], "deny": ["writeFile", "runBash"]},
)
