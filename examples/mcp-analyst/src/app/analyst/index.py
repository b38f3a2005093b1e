from b4run import Agent

expose = ["mcp"]

agent = Agent(
    model="gpt-5-mini",
    # An MCP client's own model reads this to decide when to call the analyst.
    description="Answers questions about the shop's products and sales, and shows the SQL that it ran.",
    system_prompt=(
        "You are a data analyst. Call list_tables first, then answer with run_query, and let SQL do the "
        "arithmetic. End with the query that you ran. If the tables cannot answer a question, say so."
    ),
)
