"""Two replicas on one Postgres, with a kill -9, a cancel or a restart of Postgres in every round.

`B4_FAULT_ROUNDS` and `B4_FAULT_SEED` change the run. A seed fixes the faults and their delays.
"""

import itertools
import os
import random
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from tests.support.apps import App, agent
from tests.support.model import Model, Reply, says
from tests.support.postgres import Postgres, sql
from tests.support.server import Server, messages, until, user

from .measure import Figure

ROUTE = "/orders#agent"
_CLIENTS = 4
_FREED_SECONDS = 30
_RECEIPT = re.compile(rb"receipt:([\w.-]+):[0-9a-f]{32}")
_FILES = {
    "b4_config.py": 'from b4run import Config\n\nconfig = Config(database={"lease_seconds": 3})\n',
    "src/app/orders/index.py": agent(),
    "src/app/orders/tools/charge.py": '''
        import asyncio
        import os
        import uuid

        async def charge(order: str, seconds: float) -> str:
            """Charge for an order."""
            receipt = f"receipt:{order}:{uuid.uuid4().hex}"
            with open(os.environ["LEDGER"], "a") as ledger:
                ledger.write(receipt + "\\n")
            await asyncio.sleep(seconds)
            return receipt
    ''',
}


class _Cashier(Model):
    """Answers each message with a quick call beside a slow one, so that faults fall between the two."""

    def next_reply(self, request: Any) -> Reply:
        self.requests.clear()
        turn = next(each["content"] for each in reversed(request["messages"]) if each["role"] == "user")
        if request["messages"][-1]["role"] != "user":
            return says(f"paid {turn}")
        return Reply(calls=[("charge", {"order": f"{turn}-{wait}", "seconds": wait}) for wait in (0, 0.2)])


class _Client:
    def __init__(self, thread: str, replicas: list[Server]) -> None:
        self.thread = thread
        self.acknowledged: list[str] = []
        self._replicas = replicas
        self._turns = itertools.count()

    def turn(self, replica: Server) -> bool:
        text = f"{self.thread}-{next(self._turns)}"
        with suppress(httpx.TransportError):
            if replica.post_run(ROUTE, user(text), self.thread).status_code == 200:
                self.acknowledged.append(text)
                return True
        return False

    def talk(self, first: int, stop: threading.Event) -> None:
        for index in itertools.count(first):
            if stop.is_set() or not self.turn(self._replicas[index % 2]):
                return

    def recover(self, replica: Server) -> Counter[str]:
        """The thread must come free, finish what was cut short, take a new turn, and have every turn."""
        try:
            path = f"/threads/{self.thread}"
            until(lambda: replica.http.get(path).json().get("status") != "busy", _FREED_SECONDS)
        except AssertionError:
            return Counter(stuck=1)
        cut_short = replica.http.get(path).json().get("status") == "interrupted"
        if cut_short:
            replica.post_run(ROUTE, None, self.thread)
        if not self.turn(replica):
            return Counter(stuck=1)
        said = {each["content"] for each in messages(replica.state(self.thread))}
        lost = sum(not {text, f"paid {text}"} <= said for text in self.acknowledged)
        return Counter(lost=lost, cut_short=int(cut_short), acknowledged=len(self.acknowledged))


def _round(number: int, chance: random.Random, replicas: list[Server], postgres: Postgres) -> Counter[str]:
    fault, delay = chance.choice(["kill", "cancel", "restart"]), chance.uniform(0.05, 0.9)
    victim, survivor = chance.sample(replicas, 2)
    mode = chance.choice(["fast", "immediate"])
    clients = [_Client(f"r{number}c{index}", replicas) for index in range(_CLIENTS)]
    stop = threading.Event()
    with ThreadPoolExecutor(_CLIENTS + 1) as pool:
        tasks: list[Any] = [pool.submit(each.talk, index, stop) for index, each in enumerate(clients)]
        time.sleep(delay)
        stop.set()
        if fault == "kill":
            victim.kill()
        elif fault == "cancel":
            for client in clients:
                victim.http.post(f"/threads/{client.thread}/cancel")
        else:
            postgres.stop(mode)
            postgres.start()
        for task in tasks:
            task.result()
        restarting = pool.submit(victim.start) if fault == "kill" else None
        until(lambda: survivor.http.get("/readyz").status_code == 200)
        counts = sum(pool.map(lambda client: client.recover(survivor), clients), Counter([fault]))
        if restarting:
            restarting.result()
    return counts


def _repeated(ledger: Path, url: str) -> int:
    """A receipt that is anywhere in the database must be from its order's last charge."""
    stored = sql(url, "SELECT data FROM b4_items UNION ALL SELECT value FROM b4_writes")
    saved = {found[0]: found[1] for (data,) in stored for found in _RECEIPT.finditer(data)}
    assert saved, "no receipt was found, so nothing was checked"
    last = {found[1]: found[0] for found in _RECEIPT.finditer(ledger.read_bytes())}
    return sum(last[order] != receipt for receipt, order in saved.items())


def figures(folder: Path) -> Iterator[Figure]:
    rounds = int(os.environ.get("B4_FAULT_ROUNDS", "50"))
    chance = random.Random(int(os.environ.get("B4_FAULT_SEED", "1")))
    bundle, ledger = App(folder / "orders", _FILES).build(), folder / "ledger"
    counts = Counter[str]()
    with Postgres() as postgres, _Cashier() as model:
        env = {**model.env, "B4_DATABASE_URL": postgres.url, "LEDGER": str(ledger)}
        with Server(bundle, env) as one, Server(bundle, env) as two:
            started = time.monotonic()
            for number in range(1, rounds + 1):
                counts += _round(number, chance, [one, two], postgres)
                print(f"round {number}: {dict(counts)}", file=sys.stderr)
            yield Figure(f"{rounds} rounds of faults", "s", time.monotonic() - started)
        repeated = _repeated(ledger, postgres.url)
    yield Figure("Acknowledged", "turns", counts["acknowledged"])
    yield Figure("Cut short and continued", "turns", counts["cut_short"])
    yield Figure("Acknowledged and lost", "turns", counts["lost"], limit=0)
    yield Figure("Run again after the result was saved", "calls", repeated, limit=0)
    yield Figure("Stuck", "threads", counts["stuck"], limit=0)
