"""Who is told of a run's end, and the body that each receiver gets."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from ...api.config import Webhook
from ...contract.webhooks import EVENTS, is_under
from ...runs.views import RunView
from ...spec import AppSpec
from ...stores.runs import RunRecord
from ...stores.runs.records import Delivery, digest
from ...support.times import timestamp
from ..langgraph.joins import shown
from ..langgraph.shapes import plain

MAX_VALUES_BYTES = 2**20


class Receiver:
    """One entry of `Config(webhooks=...)`. The database and the log know it by `key` and `host` alone."""

    def __init__(self, settings: Webhook) -> None:
        self.url, self.prefix = settings.get("url", ""), settings.get("url_prefix", "")
        self.secret = settings["secret"]
        self.events = settings.get("events", EVENTS.values())
        parts = urlsplit(self.url or self.prefix)
        self.hostname, self.host = parts.hostname or "", parts.netloc.rpartition("@")[2]
        self.key = digest(bool(self.prefix), parts.scheme, self.host, parts.path, parts.query)


def deliveries_of(app: AppSpec, receivers: Sequence[Receiver], record: RunRecord) -> Iterator[Delivery]:
    def delivery(receiver: Receiver, url: str, body: str) -> Delivery:
        id = f"msg_{digest(record.run_id, receiver.key)}"
        return Delivery(id, record.run_id, receiver.key, receiver.host, url, body, time.time())

    type = EVENTS.get(record.outcome or "")
    if listening := [each for each in receivers if each.url and type in each.events]:
        body = _json({"type": type, "timestamp": timestamp(), "data": RunView(record).to_json()})
        yield from (delivery(each, "", body) for each in listening)
    url = record.webhook
    if url and (allowing := [each for each in receivers if is_under(url, each.prefix)]):
        closest = max(allowing, key=lambda each: len(each.prefix))
        yield delivery(closest, url, _json(_langgraph_body(app, record)))


def _langgraph_body(app: AppSpec, record: RunRecord) -> dict[str, Any]:
    """LangGraph's `Run`, and how it ended. The client chose the URL, so it learns no more than it may."""
    view = RunView(record, hides_errors=app.has_owners)
    body = shown(app, record) | {"run_started_at": record.created_at, "run_ended_at": record.updated_at}
    body["kwargs"] = {"input": (record.detail or {}).get("input"), "webhook": record.webhook}
    if view.error is not None:
        name = None if view.is_error_hidden else record.error_type
        body["error"] = {"error": name or "Error", "message": view.error}
    try:
        values = {} if record.output is None else plain(record.output)
        is_omitted = len(_json(values)) > MAX_VALUES_BYTES
    except Exception:  # the app's own objects, which must not keep its run from ending
        is_omitted = True
    return body | ({"values": None, "values_omitted": True} if is_omitted else {"values": values})


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
