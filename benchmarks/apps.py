"""Apps of any size: agents with five typed tools each."""

from pathlib import Path

from tests.support.apps import App, agent

_MONEY = """\
from pydantic import BaseModel


class Money(BaseModel):
    cents: int
    currency: str = "EUR"
"""
_TOOL = '''\
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from lib.money import Money


class Line(BaseModel):
    """One line of an invoice."""

    sku: str
    unit: Literal["piece", "kg", "hour"] = "piece"
    amount: float | int | None = None


async def {name}(
    customer: str,
    total: Money,
    lines: list[Line] | None = None,
    due_days: Annotated[int, Field(ge=0, le={route} + 30)] = 14,
) -> dict[str, int]:
    """Book an invoice in ledger {route}.

    Args:
        customer: Who pays.
        lines: What was sold.
    """
    priced = [line for line in lines or [] if line.amount is not None]
    if not priced:
        return {{"lines": 0, "cents": total.cents}}
    return {{"lines": len(priced), "cents": total.cents, "due": max(due_days, 1)}}
'''


def sized_app(root: Path, routes: int) -> App:
    files = {"src/lib/money.py": _MONEY}
    for route in range(routes):
        files[f"src/app/ledger{route}/index.py"] = agent(f'system_prompt="Keep ledger {route}."')
        for name in ("book", "credit", "quote", "refund", "remind"):
            files[f"src/app/ledger{route}/tools/{name}.py"] = _TOOL.format(name=name, route=route)
    return App(root, files)
