"""State that grows takes room in proportion to its size, whatever its shape."""

import operator
import random
import sqlite3
from contextlib import closing
from typing import Annotated, Any, TypedDict

import pytest
from pydantic import BaseModel

from b4run.stores import Thread
from b4run.stores.conformance.samples import on, one_step, saved
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.sqlite import SqliteStore
from tests.support.postgres import sql

pytestmark = pytest.mark.anyio
TURNS, PIECE = 30, 4000


class Notes(BaseModel):
    lines: list[str]


class State(TypedDict, total=False):
    turn: int
    whole: Any
    text: Annotated[str, operator.add]
    merged: Annotated[dict[str, str], operator.or_]


def pieces(count):
    return [random.Random(each).randbytes(PIECE // 2).hex() for each in range(count)]


SHAPES = {
    "string": lambda parts: {"whole": "".join(parts)},
    "string, at its start": lambda parts: {"whole": "".join(reversed(parts))},
    "one letter": lambda parts: {"whole": "x" * PIECE * len(parts)},
    "dict": lambda parts: {"whole": {part[:8]: part for part in sorted(parts)}},
    "lists in a dict": lambda parts: {"whole": {"a": parts[::2], "b": parts[1::2], "n": len(parts)}},
    "model": lambda parts: {"whole": Notes(lines=parts)},
    "dict in a list": lambda parts: {"whole": [{"log": parts}, "end"]},
    "string reducer": lambda parts: {"text": parts[-1]},
    "dict reducer": lambda parts: {"merged": {str(len(parts)): parts[-1]}},
}


@pytest.fixture(params=["sqlite", "postgres"])
async def measured(request, tmp_path):
    """A store, and what gives the bytes of its values."""
    lengths = {"items": "data", "checkpoints": "channels", "writes": "value"}
    query = "SELECT " + " + ".join(
        f"(SELECT sum(length({column}) + 100) FROM PREFIX{table})" for table, column in lengths.items()
    )
    if request.param == "sqlite":
        store = SqliteStore(tmp_path)

        def size():
            with closing(sqlite3.connect(tmp_path / "b4.sqlite")) as db:
                return db.execute(query.replace("PREFIX", "")).fetchone()[0]
    else:
        url = request.getfixturevalue("url")
        store = await PostgresStore.open(Settings(url))

        def size():
            return sql(url, query.replace("PREFIX", "b4_"))[0][0]

    yield store, size
    await store.close()


@pytest.mark.parametrize("shape", SHAPES)
async def test_growth_is_linear_and_every_version_reads_back(measured, shape):
    (store, size), parts = measured, pieces(TURNS)
    graph = one_step(State, lambda state: SHAPES[shape](parts[: state["turn"]]), store.checkpointer)
    await saved(store, Thread("t", status="busy"))
    states = [await graph.ainvoke({"turn": turn + 1}, on("t"), durability="sync") for turn in range(TURNS)]
    assert size() < 4 * TURNS * PIECE  # stored whole each time, it would be 15 times
    history = [each async for each in graph.aget_state_history(on("t"))]
    assert [each.values for each in reversed(history) if not each.next] == states
    assert history[1].tasks[0].result == SHAPES[shape](parts)
