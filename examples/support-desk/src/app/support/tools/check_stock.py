from typing import Literal

STOCK = {"teapot": 4, "apron": 12, "lamp": 0}


def check_stock(item: Literal["teapot", "apron", "lamp"]) -> str:
    """Say how many of an item the shop has."""
    return f"We have {STOCK[item]} in stock."
