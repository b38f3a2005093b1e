"""The apps that are measured: agents with five typed tools each, and the one that answers turns."""

from pathlib import Path

from tests.support.apps import App, agent

GPT = "gpt-5-mini"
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
_TRACK = '''
    async def track(parcel: str) -> str:
        """Say where a parcel is."""
        return "in the van"
'''


def sized_app(root: Path, routes: int) -> App:
    files = {"src/lib/money.py": _MONEY}
    for route in range(routes):
        files[f"src/app/ledger{route}/index.py"] = agent(f'system_prompt="Keep ledger {route}."')
        for name in ("book", "credit", "quote", "refund", "remind"):
            files[f"src/app/ledger{route}/tools/{name}.py"] = _TOOL.format(name=name, route=route)
    return App(root, files)


def parcel_app(root: Path, other_routes: int = 0, model: str = GPT) -> App:
    app = sized_app(root, other_routes)
    index = f'from b4run import Agent\n\nagent = Agent(model="{model}", system_prompt="Be brief.")\n'
    app.write({"src/app/parcels/index.py": index, "src/app/parcels/tools/track.py": _TRACK})
    return app
