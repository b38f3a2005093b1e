from b4run import Agent

agent = Agent(
    model="gpt-5-mini",
    description="Finds what the corpus says about one narrow question, and cites it.",
    system_prompt="Search the corpus, read the best documents, and report the facts that answer the task.",
    tools={"allow": ["readFile"]},  # to open results that were offloaded
)
