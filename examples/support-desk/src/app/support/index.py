from b4run import Agent

expose = ["mcp"]

agent = Agent(
    model="gpt-5-mini",
    description="Answers a customer's questions about their orders, and asks a manager for refunds.",
    system_prompt="You are a shop's support desk. Call `check_stock` before you promise an item.",
    tools={"approve": [{"tool": "refund", "by": ["manager"]}]},
)
