from typing import Annotated

from b4run import ToolContext
from pydantic import Field

from lib import orders


def refund(order_id: str, cents: Annotated[int, Field(gt=0)], reason: str, ctx: ToolContext) -> str:
    """Pay back all or part of an order. An order can be refunded once.

    Args:
        order_id: The order's id, from list_orders.
        cents: How much to pay back.
        reason: Why, for the manager who decides.
    """
    # The run goes on as the customer who asked, also after a manager has approved this call.
    orders.refund(orders.customer_of(ctx), order_id, cents, reason)
    return f"Refunded {cents} cents for order {order_id}."
