from b4run import ToolContext

from lib.orders import customer_of, query


def list_orders(ctx: ToolContext) -> list[dict[str, str]]:
    """List the customer's orders."""
    return query("SELECT id, item, status FROM orders WHERE customer = ?", customer_of(ctx))
