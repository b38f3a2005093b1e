"""The webhook events that wait to be sent. The write that ends a run's record adds them.

A sender leases a row by counting an attempt and moving `due` past its timeout. A row is deleted once it is
delivered. One that is given up has no `due`, and keeps only the reason.
"""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .records import Delivery
from .sqlite import ADD_DELIVERY, DELIVERY_TABLES, for_sqlite

_GIVE_UP = "UPDATE {deliveries} SET due = NULL, url = '', body = '', error = %(why)s || error WHERE due > 0"
_LEASED = "id = %(id)s AND attempts = %(attempts)s AND due > 0"


class Outbox(NamedTuple):
    rows: Callable[[str, Mapping[str, Any]], Awaitable[Sequence[Any]]]
    change: Callable[[str, Mapping[str, Any]], Awaitable[bool]]

    async def lease(self, receiver: str, most: int, seconds: float) -> list[Delivery]:
        """Those of the receiver's events that are due, and that no other replica took first."""
        due = await self.rows(
            "SELECT id, run_id, receiver, host, url, body, created, attempts FROM {deliveries}"
            " WHERE receiver = %(receiver)s AND due <= %(now)s ORDER BY due LIMIT %(most)s",
            {"receiver": receiver, "now": time.time(), "most": most},
        )
        take = f"UPDATE {{deliveries}} SET attempts = attempts + 1, due = %(until)s WHERE {_LEASED}"
        return [
            replace(each, attempts=each.attempts + 1)
            for each in (Delivery(*row) for row in due)
            if await self.change(take, {**vars(each), "until": time.time() + seconds})
        ]

    async def remove(self, delivery: Delivery) -> None:
        await self.change("DELETE FROM {deliveries} WHERE id = %(id)s", {"id": delivery.id})

    async def retry(self, delivery: Delivery, seconds: float, error: str) -> None:
        await self.change(
            f"UPDATE {{deliveries}} SET due = %(due)s, error = %(error)s WHERE {_LEASED}",
            {**vars(delivery), "due": time.time() + seconds, "error": error},
        )

    async def give_up_before(self, moment: float, why: str) -> bool:
        return await self.change(f"{_GIVE_UP} AND created < %(moment)s", {"moment": moment, "why": why})

    async def give_up_past(self, receiver: str, most: int, why: str) -> bool:
        """All but the receiver's newest `most`."""
        return await self.change(
            f"{_GIVE_UP} AND receiver = %(receiver)s AND created <= (SELECT created FROM {{deliveries}}"
            " WHERE receiver = %(receiver)s AND due > 0 ORDER BY created DESC LIMIT 1 OFFSET %(most)s)",
            {"receiver": receiver, "most": most, "why": why},
        )

    async def forget_before(self, moment: float) -> None:
        statement = "DELETE FROM {deliveries} WHERE due IS NULL AND created < %(moment)s"
        await self.change(statement, {"moment": moment})

    async def add_failures(self, runs: Sequence[dict[str, Any]]) -> None:
        """Gives `webhooks` to each of these runs, as they are shown, that has an event which failed."""
        if not runs:
            return
        values = {f"run{number}": run["run_id"] for number, run in enumerate(runs)}
        rows = await self.rows(
            "SELECT run_id, id, host, due, attempts, error FROM {deliveries} WHERE error <> ''"
            f" AND run_id IN ({', '.join(f'%({name})s' for name in values)}) ORDER BY host, id",
            values,
        )
        failures = defaultdict(list)
        for run_id, id, host, due, attempts, error in rows:
            status = "failed" if due is None else "retrying"
            shown = {"id": id, "receiver": host, "status": status, "attempts": attempts}
            failures[run_id].append({**shown, "error": error.strip()})
        for run in runs:
            if run["run_id"] in failures:
                run["webhooks"] = failures[run["run_id"]]


class EphemeralDeliveries:
    """The same table, for a process that keeps its runs in memory."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        for statement in DELIVERY_TABLES:
            self._db.execute(statement)

    def add(self, deliveries: Sequence[Delivery]) -> None:
        self._db.executemany(ADD_DELIVERY, map(vars, deliveries))

    async def rows(self, query: str, values: Mapping[str, Any]) -> Sequence[Any]:
        return self._db.execute(for_sqlite(query), values).fetchall()

    async def change(self, statement: str, values: Mapping[str, Any]) -> bool:
        return bool(self._db.execute(for_sqlite(statement), values).rowcount)

    def close(self) -> None:
        self._db.close()
