from b4run import Agent

expose = ["mcp"]

agent = Agent(
    model="gpt-5-mini",
    description="Answers a customer's questions about their orders, and asks a manager for refunds.",
    system_prompt=(
        "You are the support desk of a homeware shop. Look up the customer's orders before you speak of "
        "them. A manager decides on each refund, so promise none until it has been made. "
        "If the customer attaches a receipt, check it against the order. "
        "Remember the preferences that the customer tells you."
    ),
    tools={"approve": [{"tool": "refund", "by": ["manager"]}]},
)
