"""What the stores in fixtures/stored hold, and the script that adds one.

python -m tests.compatibility.stored NAME
"""

import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.apps import BIN, FIXTURES, App
from tests.support.model import Model, calls, says
from tests.support.postgres import Postgres
from tests.support.server import Server, answer, until, user

STORED = FIXTURES / "stored"
PG_DUMP = BIN.parent / "conda/bin/pg_dump"  # of the Postgres that has pgvector
ROUTE = "/support#agent"
FACT = {"subject": "Zoë", "predicate": "drinks", "value": "oolong"}
ITEM = {"namespace": ["customers", "zoë"], "key": "profile", "value": {"visits": 3, "tags": ["thé"]}}


def decide(server, thread, decision):
    (pending,) = server.pending(thread)
    entry = {"interruptId": pending["interruptId"], "status": "resolved", "payload": decision}
    return server.resume(ROUTE, thread, [entry])


def _submit(server, thread, route, input):
    response = server.http.post(f"/threads/{thread}/runs", json={"route": route, "input": input})
    return f"/threads/{thread}/runs/{response.raise_for_status().json()['run_id']}"


def _fill(bundle, env):
    env = {**env, "HOLD_SHIPPING": "1", "B4_DRAIN_SECONDS": "0"}
    with Model() as model, Server(bundle, {**model.env, **env}) as server:
        model.plays(
            calls("remember", data=FACT, content="Zoë drinks oolong"),
            calls("notify", text="Welcome"),
            calls("cancel", order="A1"),
            says("All done"),
            calls("refund", order="B2"),
            calls("cancel", order="C3"),
            says("Done in the background"),
        )
        server.wait(ROUTE, user("I am Zoë", orders=["A1"], mood="glad"), "finished")
        decide(server, "finished", "always")
        assert answer(decide(server, "finished", "once").output) == "All done"
        server.wait(ROUTE, user("Refund B2", orders=["B1"], mood="cross"), "parked-refund")
        server.wait(ROUTE, user("Cancel C3"), "parked-cancel")
        server.http.put("/langgraph/store/items", json=ITEM).raise_for_status()
        server.http.get(f"{_submit(server, 'ran', ROUTE, user('No hurry'))}/join").raise_for_status()
        for order in ("first", "second"):
            _submit(server, "queued", "/packing#graph", {"steps": [order]})
        until(lambda: server.http.get("/threads/queued/state").json().get("next") == ["ship"])
        server.process.terminate()
        server.process.wait()


def _write_sqlite(bundle, data, folder):
    _fill(bundle, {"B4_DATA_DIR": str(data)})
    for file in data.glob("*.sqlite"):
        with closing(sqlite3.connect(file)) as db:
            db.execute("VACUUM INTO ?", [str(folder / file.name)])


def _write_postgres(bundle, folder):
    with Postgres(pgvector=True) as postgres:
        _fill(bundle, {"B4_DATABASE_URL": postgres.url})
        command = [PG_DUMP, "--inserts", "--no-owner", "--no-privileges", postgres.url]
        dump = subprocess.check_output(command, encoding="utf-8")
    # Only psql understands these two commands.
    (folder / "postgres.sql").write_text(re.sub(r"(?m)^\\(un)?restrict .*\n", "", dump), encoding="utf-8")


def main(name):
    if (STORED / name).exists():
        sys.exit(f"fixtures/stored/{name} exists. A stored format is never rewritten: choose a new name.")
    with tempfile.TemporaryDirectory() as scratch:
        bundle = App(Path(scratch, "app"), fixture="stored/app").build()
        made = Path(scratch, "made")
        made.mkdir()
        _write_sqlite(bundle, Path(scratch, "data"), made)
        _write_postgres(bundle, made)
        shutil.copytree(made, STORED / name)


if __name__ == "__main__":
    main(*sys.argv[1:])
