"""An agent's output repeats its thread's messages, so each is stored once and outputs name ranges of them."""

import hashlib
import json
from typing import Any

import sqlalchemy as sa

from .database import tables

messages = sa.Table(
    "run_messages",
    tables,
    sa.Column("thread_key", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
)


def pack(db: sa.Connection, thread_key: str, output: Any) -> str:
    if not (isinstance(output, dict) and isinstance(output.get("messages"), list)):
        return json.dumps({"value": output})
    query = sa.select(messages.c.digest, messages.c.number).where(messages.c.thread_key == thread_key)
    numbers: dict[str, int] = {row.digest: row.number for row in db.execute(query)}
    new = []
    ranges: list[list[int]] = []
    for body in map(json.dumps, output["messages"]):
        digest = hashlib.sha256(body.encode()).hexdigest()[:32]
        if digest not in numbers:
            new.append({"thread_key": thread_key, "number": len(numbers), "digest": digest, "body": body})
        number = numbers.setdefault(digest, len(numbers))
        if ranges and ranges[-1][1] == number:
            ranges[-1][1] += 1
        else:
            ranges.append([number, number + 1])
    if new:
        db.execute(messages.insert(), new)
    return json.dumps({"value": {**output, "messages": []}, "ranges": ranges})


def unpack(db: sa.Connection, thread_key: str, packed: list[str | None]) -> list[Any]:
    outputs = [json.loads(each or "{}") for each in packed]
    bodies = []
    if any(each.get("ranges") for each in outputs):
        query = sa.select(messages.c.body).where(messages.c.thread_key == thread_key)
        bodies = [json.loads(body) for body in db.scalars(query.order_by(messages.c.number))]
    for each in outputs:
        for start, end in each.get("ranges", ()):
            each["value"]["messages"] += bodies[start:end]
    return [each.get("value") for each in outputs]
