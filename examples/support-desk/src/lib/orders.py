"""The shop's orders. Every query names the customer, so no argument from the model reaches another's."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from b4run import RunError, ToolContext

_SETUP = """
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY,
    customer TEXT NOT NULL,
    item TEXT NOT NULL,
    paid_cents INTEGER NOT NULL,
    refunded_cents INTEGER NOT NULL DEFAULT 0,
    refund_reason TEXT
);
CREATE INDEX IF NOT EXISTS orders_by_customer ON orders (customer);

-- Samples, to try the desk with.
INSERT OR IGNORE INTO orders (id, customer, item, paid_cents) VALUES
    ('A1', 'ann', 'Teapot', 3500), ('A2', 'ann', 'Linen apron', 2400), ('B1', 'bob', 'Desk lamp', 8900);
"""


@dataclass
class Order:
    id: str
    item: str
    paid_cents: int
    refunded_cents: int


def customer_of(ctx: ToolContext) -> str:
    if ctx.principal is None:  # the operator's key, or `b4c run` as nobody
        raise RunError("No customer is signed in.")
    return ctx.principal.id


def of_customer(customer: str) -> list[Order]:
    query = "SELECT id, item, paid_cents, refunded_cents FROM orders WHERE customer = ? ORDER BY id"
    with _connect() as db:
        return [Order(*row) for row in db.execute(query, [customer])]


def refund(customer: str, order_id: str, cents: int, reason: str) -> None:
    """Raises `RunError`, whose message the model and the customer may see, if the refund is not due."""
    with _connect() as db:
        db.execute("BEGIN IMMEDIATE")  # of two refunds at once, the second waits and then sees the first
        query = "SELECT paid_cents, refunded_cents FROM orders WHERE id = ? AND customer = ?"
        if (row := db.execute(query, [order_id, customer]).fetchone()) is None:
            raise RunError(f"This customer has no order {order_id}.")
        paid, refunded = row
        if refunded:
            raise RunError(f"Order {order_id} has already been refunded, with {refunded} cents.")
        if cents > paid:
            raise RunError(f"Only {paid} cents were paid for order {order_id}.")
        statement = "UPDATE orders SET refunded_cents = ?, refund_reason = ? WHERE id = ?"
        db.execute(statement, [cents, reason, order_id])


def database_path() -> Path:
    """In the folder where the server keeps its threads, so that one volume holds both."""
    return Path(os.environ.get("B4_DATA_DIR") or ".b4/data", "orders.sqlite")


@contextmanager
def _connect() -> Iterator[sqlite3.Connection]:
    path = database_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(_SETUP)
        yield db
