"""Background runs on replicas that share one Postgres: through kills, for speed, and the database's work.

`B4_BACKGROUND_RUNS` and `B4_BACKGROUND_KILLS` change the size. A lease is 3 s, so that takeovers are quick.
"""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from tests.support.apps import App, agent
from tests.support.model import Model, Reply, calls, says
from tests.support.postgres import Postgres, sql
from tests.support.server import Server, messages, until, user

from .measure import Figure, interleaved

ROUTE = "/orders#agent"
_CONCURRENCY = 4  # low enough that two replicas wait for the model, and not for two cores
_BURST = 4 * _CONCURRENCY  # runs for each replica, in one sample of their rate
_STALL_SECONDS = 45  # without progress, after which the runs that are left count as unfinished
_FILES = {
    "src/app/orders/index.py": agent(),
    "src/app/orders/tools/charge.py": '''
        import os
        import uuid

        async def charge(order: str) -> str:
            """Charge for an order."""
            receipt = f"{order}:{uuid.uuid4().hex}"
            with open(os.environ["LEDGER"], "a") as ledger:
                ledger.write(receipt + "\\n")
            return receipt
    ''',
}


class _Cashier(Model):
    """Calls the tool, and then takes `seconds` to answer. A run is thus two model calls and a tool call."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds
        self.asked: list[str] = []
        self.answered: set[str] = set()

    def next_reply(self, request: Any) -> Reply:
        self.requests.clear()
        order = next(each["content"] for each in request["messages"] if each["role"] == "user")
        self.asked.append(order)
        if request["messages"][-1]["role"] == "user":
            return calls("charge", order=order)
        time.sleep(self._seconds)
        self.answered.add(order)
        return says(f"paid {order}")

    def wait_for(self, answers: int) -> None:
        while (before := len(self.answered)) < answers:
            try:
                until(lambda: len(self.answered) > before, _STALL_SECONDS)
            except AssertionError:
                return


def _built(root: Path, concurrency: int) -> Path:
    options = f'background={{"concurrency": {concurrency}}}, database={{"lease_seconds": 3}}'
    config = f"from b4run import Config\n\nconfig = Config({options})\n"
    return App(root, {**_FILES, "b4_config.py": config}).build()


def _submit(replicas: list[Server], count: int, name: str = "order") -> list[str]:
    """The runs' paths. Each is on a thread of its own."""

    def one(index: int) -> str:
        path, body = f"/threads/{name}{index}/runs", {"route": ROUTE, "input": user(f"{name}{index}")}
        response = replicas[index % len(replicas)].http.post(path, json=body)
        assert response.status_code == 202, response.text
        return f"{path}/{response.json()['run_id']}"

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(one, range(count)))


def _ended(replica: Server, paths: list[str]) -> list[Any]:
    deadline, runs = time.monotonic() + _STALL_SECONDS, []
    for path in paths:
        while (run := replica.http.get(path).raise_for_status().json())["status"] in ("pending", "running"):
            if time.monotonic() > deadline:
                break
            time.sleep(0.2)
        runs.append(run)
    return runs


def _through_kills(bundle: Path, url: str, ledger: Path, count: int, kills: int) -> Iterator[Figure]:
    with _Cashier(0.3) as model:
        env = {**model.env, "B4_DATABASE_URL": url, "LEDGER": str(ledger)}
        with Server(bundle, env) as one, Server(bundle, env) as two:
            started = time.monotonic()
            paths = _submit([one, two], count)
            early, in_time = len(model.answered), 0
            for number in range(1, kills + 1):  # spread evenly over the work that is left
                model.wait_for(early + (count - early) * number // (kills + 2))
                victim = (one, two)[number % 2]
                victim.kill()
                in_time += len(model.answered) < count
                print(f"kill {number}: {len(model.answered)} runs answered", file=sys.stderr)
                victim.start()
            model.wait_for(count)
            runs = _ended(one, paths)
            seconds = time.monotonic() - started
            finished = [run for run in runs if run["status"] == "success"]
            threads = [messages(one.state(run["thread_id"])) for run in finished]
    receipts = ledger.read_text().split()
    last = {receipt.partition(":")[0]: receipt for receipt in receipts}
    # A run that went twice has a second turn, or a charge later than the one that it saved.
    twice = sum(len(said) != 4 or said[2]["content"] != last[said[0]["content"]] for said in threads)
    print(f"{count:,} runs took {seconds:.0f} s", file=sys.stderr)
    yield Figure("Kills while runs were left", "", in_time, limit=kills, at_least=True)
    yield Figure(f"Of {count:,} runs, those that did not finish", "", count - len(finished), limit=0)
    yield Figure(
        "Those whose input was applied twice, or whose saved tool call was repeated", "", twice, limit=0
    )
    yield Figure(
        "Model calls that a kill cut off, and that were made again", "", len(model.asked) - 2 * count
    )
    yield Figure("The same for tool calls", "", len(receipts) - len(last))


def _processor_seconds(url: str) -> float:
    """Of Postgres's first process and all its children, living or ended. From Linux's /proc."""

    def fields(pid: object) -> list[str]:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()

    with psycopg.connect(url) as db:
        parent = fields(db.info.backend_pid)[1]
        ticks = sum(map(int, fields(parent)[11:15]))
        for (pid,) in db.execute("SELECT pid FROM pg_stat_activity"):
            if Path(f"/proc/{pid}").exists():
                ticks += sum(map(int, fields(pid)[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _work(url: str) -> Counter[str]:
    """So far. Postgres counts a connection's transactions late, and at the latest when it closes."""
    ((statements, wal, transactions),) = sql(
        url,
        "SELECT (SELECT sum(calls) FROM pg_stat_statements), pg_current_wal_insert_lsn() - '0/0',"
        " (SELECT sum(xact_commit + xact_rollback) FROM pg_stat_database)",
    )
    milliseconds = round(_processor_seconds(url) * 1000)
    return Counter(
        statements=int(statements), bytes=int(wal), transactions=int(transactions), ms=milliseconds
    )


def _burst(model: _Cashier, replicas: list[Server], count: int) -> list[str]:
    """The runs' paths, once the model has answered them all. Asking the servers would add to their work."""
    answered = len(model.answered)
    paths = _submit(replicas, count, f"burst{answered}-")
    model.wait_for(answered + count)
    return paths


def _runs_per_second(model: _Cashier, replicas: list[Server]) -> float:
    """From the first submit to the last end."""
    runs = _ended(replicas[0], _burst(model, replicas, _BURST * len(replicas)))
    assert {run["status"] for run in runs} == {"success"}, Counter(run["status"] for run in runs)
    first, last = min(run["created_at"] for run in runs), max(run["updated_at"] for run in runs)
    return len(runs) / (datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds()


def _steady(bundle: Path, postgres: Postgres, ledger: Path) -> Iterator[Figure]:
    """The rate of two replicas against one's, and then the database's work for the two."""
    with _Cashier(1) as model:
        env, url = {**model.env, "LEDGER": str(ledger)}, postgres.new_database()
        sql(url, "CREATE EXTENSION pg_stat_statements")
        shared, apart = env | {"B4_DATABASE_URL": url}, env | {"B4_DATABASE_URL": postgres.new_database()}
        with Server(bundle, shared) as one, Server(bundle, shared) as two, Server(bundle, apart) as alone:
            groups = [one, two], [alone]
            for replicas in groups:  # the first runs import and connect
                _ended(replicas[0], _burst(model, replicas, _CONCURRENCY * len(replicas)))
            rates = interleaved(5, *(partial(_runs_per_second, model, each) for each in groups))
            name = f"Two replicas / one, with a model that takes a second and `concurrency` {_CONCURRENCY}"
            yield Figure(name, "runs/s", *rates, limit=1.7, at_least=True)

            alone.kill()
            time.sleep(10)  # by when an idle connection has reported its transactions
            before, count = _work(url), 6 * _BURST
            _ended(one, _burst(model, [one, two], count)[-2 * _CONCURRENCY :])
            time.sleep(1)
        time.sleep(0.5)
        work = _work(url) - before
    yield Figure("Transactions for a run, with the replicas' polling", "", work["transactions"] / count)
    yield Figure("Statements for a run, with `BEGIN` and `COMMIT`", "", work["statements"] / count)
    yield Figure("Write-ahead log for a run", "kB", work["bytes"] / 1000 / count)
    yield Figure("Postgres CPU for a run", "ms", work["ms"] / count)


def figures(folder: Path) -> Iterator[Figure]:
    count = int(os.environ.get("B4_BACKGROUND_RUNS", "1000"))
    kills = int(os.environ.get("B4_BACKGROUND_KILLS", "10"))
    busy, steady = _built(folder / "busy", 10), _built(folder / "steady", _CONCURRENCY)
    with Postgres() as postgres:
        sql(postgres.url, "ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
        with postgres.stopped():
            pass
        yield from _through_kills(busy, postgres.new_database(), folder / "ledger", count, kills)
        yield from _steady(steady, postgres, folder / "unread")
