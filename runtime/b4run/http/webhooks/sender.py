"""Sends the stored events. Each receiver has a loop of its own, so a slow one holds up no other."""

import asyncio
import base64
import json
import os
import random
import time
from datetime import UTC, datetime
from urllib.request import getproxies, proxy_bypass

import httpx

from ...contract.addresses import is_loopback
from ...contract.hints import install_command
from ...errors import B4Error, describe
from ...runs import Runner
from ...stores.runs import RunQuery
from ...stores.runs.outbox import Outbox
from ...stores.runs.records import Delivery
from ...support.logs import log
from ...support.times import instant
from .events import Receiver, deliveries_of

MAX_BACKLOG = 10_000  # waiting events, for each receiver
MAX_AGE_DAYS = 3
FAILURE_DAYS = 30  # for which an event that was given up still shows
TIMEOUT_SECONDS = 15.0
AT_ONCE = 8  # requests to one receiver, from one process
_LEASE_SECONDS = 2 * TIMEOUT_SECONDS
_LONGEST_BACKOFF = 3600.0
_POLL_SECONDS, _SWEEP_SECONDS, _STOP_SECONDS = 0.5, 5.0, 2.0
_DAY = 86_400


class WebhookSender:
    def __init__(self, runner: Runner) -> None:
        """From now on, the runner stores an event with each run that it ends."""
        self._runner = runner
        self._receivers = _chosen([Receiver(each) for each in runner.app.config.webhooks or ()])
        self._loops: list[asyncio.Task[None]] = []
        self._sending: set[asyncio.Task[None]] = set()
        if self._receivers:
            try:
                from standardwebhooks import Webhook
            except ImportError:
                command = install_command("standardwebhooks>=1.0,<2")
                raise B4Error(f"Webhooks need a package. Run: {command}") from None
            self._signers = {each.key: Webhook(each.secret) for each in self._receivers}
            self._tls = httpx.create_ssl_context()
            runner.announce = lambda record: [*deliveries_of(runner.app, self._receivers, record)]

    def start(self) -> None:
        if self._receivers and not self._loops:
            work = self._keep_sweeping(), *map(self._keep_sending, self._receivers)
            self._loops = [asyncio.create_task(each) for each in work]

    async def stop(self) -> None:
        """A request that is cut off here is made again once its lease has run out."""
        loops, self._loops = self._loops, []
        for task in loops:
            task.cancel()
        if self._sending:
            await asyncio.wait(self._sending, timeout=_STOP_SECONDS)
        for task in self._sending:
            task.cancel()
        await asyncio.gather(*loops, *self._sending, return_exceptions=True)

    async def sweep(self) -> None:
        """Keeps the backlog within its limits, and ends the runs that crashed, which nobody may ever read."""
        outbox, now = await self._outbox(), time.time()
        why = f"Not delivered within {MAX_AGE_DAYS} days. "
        if await outbox.give_up_before(now - MAX_AGE_DAYS * _DAY, why):
            log.error("Gave up webhook events after %d days. `b4c runs` shows them.", MAX_AGE_DAYS)
        why = f"Dropped, because {MAX_BACKLOG:,} newer events were waiting. "
        for each in self._receivers:
            if await outbox.give_up_past(each.key, MAX_BACKLOG, why):
                log.error("Dropped the oldest webhook events for %s: %d are waiting.", each.host, MAX_BACKLOG)
        await outbox.forget_before(now - FAILURE_DAYS * _DAY)
        await (await self._runner.ledger()).close_crashed(RunQuery())

    async def _outbox(self) -> Outbox:
        return (await self._runner.run_table()).outbox()

    async def _keep_sweeping(self) -> None:
        while True:
            try:
                await self.sweep()
            except Exception as error:  # an app's own store can raise anything
                log.warning("Cannot sweep for webhooks: %s", describe(error))
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _keep_sending(self, receiver: Receiver) -> None:
        sending: set[asyncio.Task[None]] = set()
        while True:
            try:
                outbox, room = await self._outbox(), AT_ONCE - len(sending)
                for delivery in await outbox.lease(receiver.key, room, _LEASE_SECONDS) if room else ():
                    sending.add(task := asyncio.create_task(self._deliver(outbox, receiver, delivery)))
                    self._sending.add(task)
                    task.add_done_callback(self._sending.discard)
            except Exception as error:  # the sweep reports a store that stays down
                log.debug("Cannot read the webhook events: %s", describe(error))
            if sending:
                first = asyncio.FIRST_COMPLETED
                _, sending = await asyncio.wait(sending, timeout=_POLL_SECONDS, return_when=first)
            else:
                await asyncio.sleep(_POLL_SECONDS)

    async def _deliver(self, outbox: Outbox, receiver: Receiver, delivery: Delivery) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                status = await self._post(receiver, delivery)
            failure = None if 200 <= status < 300 else f"It answered {status}."
        except TimeoutError:
            failure = f"It did not answer within {TIMEOUT_SECONDS:g} seconds."
        except Exception as error:  # by its type alone, since its text can quote the URL
            failure = f"The request failed ({type(error).__name__})."
        try:
            if failure is None:
                return await outbox.remove(delivery)
            if delivery.attempts == 1:
                log.warning("The webhook of run %s to %s failed. %s", delivery.run_id, receiver.host, failure)
            wait = min(2 ** min(delivery.attempts, 20), _LONGEST_BACKOFF) * random.uniform(0.5, 1)
            await outbox.retry(delivery, wait, failure)
        except Exception as error:
            log.warning("The webhook of run %s will be sent again: %s", delivery.run_id, describe(error))

    async def _post(self, receiver: Receiver, delivery: Delivery) -> int:
        """Uses httpx's transport, since its client logs each URL. No redirect or body is read."""
        url, body, now = httpx.URL(delivery.url or receiver.url), delivery.body, datetime.now(UTC)
        if delivery.url:
            body = json.dumps(json.loads(body) | {"webhook_sent_at": instant(now)})
        headers = {
            "content-type": "application/json",
            "user-agent": "b4c",
            "webhook-id": delivery.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signers[receiver.key].sign(delivery.id, now, body),
        }
        if url.userinfo:
            credentials = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            headers["authorization"] = f"Basic {credentials}"
        is_direct = is_loopback(url.host) or proxy_bypass(url.host)
        proxy = None if is_direct else getproxies().get(url.scheme)
        async with httpx.AsyncHTTPTransport(verify=self._tls, proxy=proxy) as transport:
            request = httpx.Request("POST", url, headers=headers, content=body.encode())
            response = await transport.handle_async_request(request)
            await response.aclose()
        return response.status_code


def _chosen(receivers: list[Receiver]) -> list[Receiver]:
    which = os.environ.get("B4_WEBHOOKS") or "all"
    if which not in ("all", "local", "off"):
        raise B4Error(f"B4_WEBHOOKS cannot be {which!r}. Use `all`, `local` or `off`.")
    chosen = [
        each for each in receivers if which == "all" or (which == "local" and is_loopback(each.hostname))
    ]
    if skipped := sorted({each.host for each in receivers if each not in chosen}):
        log.warning("No webhooks go to %s, because B4_WEBHOOKS is `%s`.", ", ".join(skipped), which)
    return chosen
