"""`python -m b4run.commands.runs QUESTION`, which reads the app's store for `b4c runs` and `b4c usage`.

The question is a JSON object, and the answer is what `/b4/runs` or `/b4/usage` gives the operator.
Exit status: 0 fine, 1 no such run, 2 the store.
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from ..api.config import Config
from ..errors import StoreError, describe
from ..runs.ledger import Ledger
from ..runs.live import LiveRuns
from ..runs.owners import owner_key_of
from ..runs.views import RunView, usage_rows
from ..stores import open_run_table, open_store
from ..stores.choice import choose_store
from ..stores.runs import RunQuery, RunTable
from ..support.times import read_instant
from ..support.workers import adopt_loop
from . import load_app, take_stdout


def main() -> int:
    parser = argparse.ArgumentParser(prog="b4run.commands.runs")
    parser.add_argument("question", type=json.loads)
    question, stdout = parser.parse_args().question, take_stdout()
    config = load_app(parser).config
    try:
        answer = asyncio.run(_read(config, question))
    except Exception as error:  # the store may be the app's own code
        print(f"error: {describe(error)}", file=sys.stderr)
        return 2
    if answer is None:
        print("error: there is no such run. `b4c runs` lists them.", file=sys.stderr)
        return 1
    print(json.dumps(answer), file=stdout, flush=True)
    return 0


async def _read(config: Config, question: Mapping[str, Any]) -> dict[str, Any] | None:
    adopt_loop()
    has_disk = find_spec("b4run.stores.sqlite") is not None  # an `edge` bundle lacks it
    if choose_store(has_disk).kind == "memory":
        raise StoreError("this store is in the server's memory. Ask the server, with --url.")
    store = await open_store(config, has_disk)
    table = open_run_table(store, config, has_disk)
    try:
        # An app's own store may not show this process who holds a thread, so no run is taken for crashed.
        # With webhooks that is left to the server too, which stores the event as it ends such a run.
        only_reads = config.store or config.webhooks
        answer = await _answer(table if only_reads else Ledger(store, table, LiveRuns()), question)
        if answer and config.webhooks:
            await table.outbox().add_failures([answer] if "run_id" in answer else answer.get("runs", []))
        return answer
    finally:
        await table.close()
        await store.close()


async def _answer(runs: Ledger | RunTable, question: Mapping[str, Any]) -> dict[str, Any] | None:
    if "run_id" in question:
        record = await runs.get(question["run_id"])
        return RunView(record).to_json() if record else None
    since = read_instant(question["since"]) if "since" in question else None
    if by := question.get("by"):
        return {"usage": usage_rows(by, await runs.usage(by, since, None))}
    query = RunQuery(
        status=question.get("status"),
        route=question.get("route"),
        owner_key=owner_key_of(question["owner"]) if "owner" in question else None,
        since=since,
        before=int(question["cursor"]) if "cursor" in question else None,
    )
    limit = question["limit"]
    found = await runs.search(query, limit + 1)
    more = {"next": str(found[limit - 1].serial)} if len(found) > limit else {}
    return {"runs": [RunView(each).to_json() for each in found[:limit]], **more}


if __name__ == "__main__":
    sys.exit(main())
