"""Two replicas on one Postgres, with interactive and background clients, and a fault in every round.

The faults are a kill -9, a cancel, a restart of Postgres, a pause of it that outlasts the lease, and a step
of a rolling deploy, by SIGTERM or by kill -9. Deploys go back and forth between two versions of the app.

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
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from tests.support.apps import App, agent
from tests.support.model import Model, Reply, says
from tests.support.postgres import Postgres, sql
from tests.support.server import Server, messages, until, user

from .measure import Figure

ROUTE = "/orders#agent"
_LEASE_SECONDS = 1
_FAULTS = ("kill", "cancel", "restart", "pause", "deploy by SIGTERM", "deploy by kill")
_FREED_SECONDS = 30
_RECEIPT = re.compile(rb"receipt:([\w.-]+):[0-9a-f]{32}")
_FILES = {
    "b4_config.py": f"""
        from b4run import Config

        config = Config(background={{}}, database={{"lease_seconds": {_LEASE_SECONDS}}})
    """,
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
_CHANGED = {
    "src/app/orders/index.py": """
        from b4run import Agent

        agent = Agent(model="gpt-5-mini", system_prompt="Charge each order, and name its currency.")
    """,
    "src/app/orders/state.py": """
        from pydantic import BaseModel

        class State(BaseModel):
            currencies: list[str] = []
    """,
    "src/app/orders/tools/charge.py": '''
        import asyncio
        import os
        import uuid

        from b4run import ToolResult

        async def charge(order: str, seconds: float, currency: str = "EUR") -> ToolResult:
            """Charge for an order, in a currency."""
            receipt = f"receipt:{order}:{uuid.uuid4().hex}"
            with open(os.environ["LEDGER"], "a") as ledger:
                ledger.write(receipt + "\\n")
            await asyncio.sleep(seconds)
            return ToolResult(f"{receipt} in {currency}", state={"currencies": [currency]})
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
    def __init__(self, thread: str, replicas: list[Server], stop: threading.Event) -> None:
        self.thread = thread
        self.acknowledged: list[str] = []
        self._replicas, self._stop = replicas, stop
        self._turns = itertools.count()

    def turn(self, replica: Server) -> bool:
        text = f"{self.thread}-{next(self._turns)}"
        with suppress(httpx.TransportError):
            if replica.post_run(ROUTE, user(text), self.thread).status_code == 200:
                self.acknowledged.append(text)
                return True
        return False

    def talk(self, first: int) -> None:
        for index in itertools.count(first):
            if self._stop.is_set() or not self.turn(self._replicas[index % 2]):
                return

    def recover(self, replica: Server, may_be_cancelled: bool) -> Counter[str]:
        """The thread must come free, finish what was cut short, take a new turn, and have every turn once."""
        try:
            path = f"/threads/{self.thread}"
            until(lambda: replica.http.get(path).json().get("status") != "busy", _FREED_SECONDS)
        except AssertionError:
            return Counter(stuck=1)
        cut_short = replica.http.get(path).json().get("status") == "interrupted"
        if cut_short:
            replica.post_run(ROUTE, None, self.thread)
        if not _Client.turn(self, replica):
            return Counter(stuck=1)
        said = Counter(each["content"] for each in messages(replica.state(self.thread)))
        return Counter(
            lost=sum(not (said[text] and said[f"paid {text}"]) for text in self.acknowledged),
            doubled=sum(said[text] > 1 or said[f"paid {text}"] > 1 for text in self.acknowledged),
            cut_short=int(cut_short),
            acknowledged=len(self.acknowledged),
        )


class _BackgroundClient(_Client):
    """A turn is acknowledged once it is accepted. It repeats a submit that gets no answer."""

    def __init__(self, thread: str, replicas: list[Server], stop: threading.Event) -> None:
        super().__init__(thread, replicas, stop)
        self._runs: dict[str, str | None] = {}  # the path of each turn's run

    def turn(self, replica: Server) -> bool:
        text = f"{self.thread}-{next(self._turns)}"
        self._runs[text] = None
        with suppress(httpx.TransportError):
            if path := self._submit(replica, text):
                until(lambda: _final_status(replica, path) or self._stop.is_set())
                return True
        return False

    def recover(self, replica: Server, may_be_cancelled: bool) -> Counter[str]:
        for text, known in self._runs.items():
            try:
                path = known or until(partial(self._submit, replica, text), _FREED_SECONDS)
                status = until(partial(_final_status, replica, path), _FREED_SECONDS)
            except AssertionError:
                return Counter(stuck=1)
            if not (may_be_cancelled and status == "interrupted"):
                self.acknowledged.append(text)
            if status == "error":
                return Counter(lost=1)
        return Counter(background=len(self.acknowledged)) + super().recover(replica, may_be_cancelled)

    def _submit(self, replica: Server, text: str) -> str | None:
        runs, body = f"/threads/{self.thread}/runs", {"route": ROUTE, "input": user(text)}
        response = replica.http.post(runs, json=body, headers={"idempotency-key": text})
        if response.status_code == 202:
            self._runs[text] = f"{runs}/{response.json()['run_id']}"
        return self._runs[text]


def _final_status(replica: Server, run: str) -> str | None:
    time.sleep(0.05)
    status = replica.http.get(run).json().get("status")
    return None if status in ("pending", "running") else status


def _round(
    number: int, chance: random.Random, replicas: list[Server], postgres: Postgres, bundles: list[Path]
) -> Counter[str]:
    fault, delay = chance.choice(_FAULTS), chance.uniform(0.05, 0.9)
    mode, pause = chance.choice(["fast", "immediate"]), _LEASE_SECONDS * chance.choice([1.5, 2.5, 2.5, 4.5])
    drain = chance.choice(["0", "5"])
    victim, survivor = chance.sample(replicas, 2)
    if is_deploy := fault.startswith("deploy"):  # one step replaces the first replica, and the next the other
        victim, survivor = replicas if victim.bundle == survivor.bundle else replicas[::-1]
    kinds = [_Client, _Client, _BackgroundClient, _BackgroundClient]
    name = f"r{number}{'-paused' * (fault == 'pause')}"
    stop = threading.Event()
    clients = [kind(f"{name}-c{index}", replicas, stop) for index, kind in enumerate(kinds)]
    with ThreadPoolExecutor(len(clients) + 1) as pool:
        tasks: list[Any] = [pool.submit(each.talk, index) for index, each in enumerate(clients)]
        time.sleep(delay)
        stop.set()
        if fault in ("kill", "deploy by kill"):
            victim.kill()
        elif fault == "deploy by SIGTERM":
            victim.process.terminate()
            victim.process.wait()
        elif fault == "cancel":
            for client in clients:
                victim.http.post(f"/threads/{client.thread}/cancel")
        elif fault == "pause":
            with postgres.paused():
                time.sleep(pause)
        else:
            postgres.stop(mode)
            postgres.start()
        for task in tasks:
            task.result()
        if is_deploy:
            victim.bundle = next(each for each in bundles if each != victim.bundle)
        victim.env["B4_DRAIN_SECONDS"] = drain
        restarting = pool.submit(victim.start) if is_deploy or fault == "kill" else None
        until(lambda: survivor.http.get("/readyz").status_code == 200)
        recovered = pool.map(lambda client: client.recover(survivor, fault == "cancel"), clients)
        counts = sum(recovered, Counter([fault]))
        if restarting:
            restarting.result()
    return counts


def _repeated_in_pauses(ledger: Path) -> int:
    """No process died in those rounds, so not even an unfinished call may start again."""
    charges = Counter(found[1] for found in _RECEIPT.finditer(ledger.read_bytes()))
    return sum(count - 1 for order, count in charges.items() if b"-paused-" in order)


def _repeated(ledger: Path, url: str) -> int:
    """A receipt that is anywhere in the database must be from its order's last charge."""
    stored = sql(url, "SELECT data FROM b4_items UNION ALL SELECT value FROM b4_writes")
    saved = {found[0]: found[1] for (data,) in stored for found in _RECEIPT.finditer(data)}
    assert saved, "no receipt was found, so nothing was checked"
    last = {found[1]: found[0] for found in _RECEIPT.finditer(ledger.read_bytes())}
    return sum(last[order] != receipt for receipt, order in saved.items())


def figures(folder: Path) -> Iterator[Figure]:
    rounds = int(os.environ.get("B4_FAULT_ROUNDS", "24"))
    chance = random.Random(int(os.environ.get("B4_FAULT_SEED", "1")))
    versions = {"first": _FILES, "second": _FILES | _CHANGED}
    bundles = [App(folder / name / "orders", files).build() for name, files in versions.items()]
    ledger = folder / "ledger"
    counts = Counter[str]()
    with Postgres() as postgres, _Cashier() as model:
        env = {**model.env, "B4_DATABASE_URL": postgres.url, "LEDGER": str(ledger)}
        with Server(bundles[0], env) as one, Server(bundles[0], env) as two:
            started = time.monotonic()
            for number in range(1, rounds + 1):
                counts += _round(number, chance, [one, two], postgres, bundles)
                print(f"round {number}: {dict(counts)}", file=sys.stderr)
            yield Figure(f"{rounds} rounds of faults", "s", time.monotonic() - started)
        repeated = _repeated(ledger, postgres.url)
    yield Figure("Acknowledged", "turns", counts["acknowledged"])
    yield Figure("Of those, in the background", "turns", counts["background"])
    yield Figure("Cut short and continued", "turns", counts["cut_short"])
    yield Figure("Acknowledged and lost", "turns", counts["lost"], limit=0)
    yield Figure("Run again after the result was saved", "calls", repeated, limit=0)
    yield Figure("Acknowledged and stored twice", "turns", counts["doubled"], limit=0)
    yield Figure("Run again after a pause of Postgres", "calls", _repeated_in_pauses(ledger), limit=0)
    yield Figure("Stuck", "threads", counts["stuck"], limit=0)
