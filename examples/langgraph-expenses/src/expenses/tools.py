from typing import Literal

from langchain_core.tools import tool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt
from pydantic import BaseModel, Field

from expenses.context import Context

# The most that one expense may cost, in cents.
LIMITS = {"meal": 6_000, "hotel": 20_000, "travel": 50_000}


class Expense(BaseModel):
    category: Literal["meal", "hotel", "travel"]
    description: str
    cents: int = Field(gt=0)


@tool
async def file_claim(expenses: list[Expense], runtime: ToolRuntime[Context]) -> str:
    """File a claim for these expenses. The user is asked to confirm it first."""
    currency = runtime.context.currency
    if not expenses:
        return "Not filed: a claim needs at least one expense."
    for each in expenses:
        if each.cents > (limit := LIMITS[each.category]):
            return f"Not filed: {each.description} is over the limit of {limit / 100:.2f} {currency}."

    total = f"{sum(each.cents for each in expenses) / 100:.2f} {currency}"
    claim = {"expenses": [each.model_dump() for each in expenses], "total": total}
    # The tool starts again when the run resumes, so nothing is stored before this line.
    if interrupt({"question": f"File this claim for {total}?", "claim": claim}) != "yes":
        return "Not filed: the user did not confirm it."
    assert runtime.store is not None and runtime.tool_call_id  # a server always gives both
    thread_id = runtime.config["configurable"]["thread_id"]
    await runtime.store.aput(("claims", thread_id), runtime.tool_call_id, claim)
    return f"Filed a claim for {total}."
