from b4run import ToolContext

from lib import orders


def list_orders(ctx: ToolContext) -> list[orders.Order]:
    """List the customer's orders, with what was paid for each and what was refunded."""
    return orders.of_customer(orders.customer_of(ctx))
