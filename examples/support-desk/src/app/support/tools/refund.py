from b4run import RunError, ToolContext

from lib.orders import customer_of, query


def refund(order_id: str, reason: str, ctx: ToolContext) -> str:
    """Refund an order. The reason is for the manager who decides."""
    change = "UPDATE orders SET status = 'refunded' WHERE id = ? AND customer = ? AND status = 'paid'"
    if not query(change + " RETURNING id", order_id, customer_of(ctx)):
        raise RunError(f"This customer has no paid order {order_id}.")
    return f"Refunded order {order_id}."
