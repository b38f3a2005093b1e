"""What is kept of one run."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from ...api.store import Thread, next_serial
from ...support.times import timestamp

RunStatus = Literal["pending", "running", "success", "error", "interrupted"]
UsageKey = Literal["route", "owner", "model", "day"]

_IN_COLUMNS = ("run_id", "serial", "thread", "status", "claim")  # and so not in the JSON as well
READ_COLUMNS = ", ".join(("record", *_IN_COLUMNS))


class Usage(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    known_cost_usd: float = 0.0
    unpriced_calls: int = 0

    @property
    def cost_usd(self) -> float | None:
        """None if any call had no price, since a part of the cost must not pass for the whole."""
        return None if self.unpriced_calls else round(self.known_cost_usd, 12)

    def plus(self, other: "Usage") -> "Usage":
        return Usage._make(mine + theirs for mine, theirs in zip(self, other, strict=True))


class Sums(NamedTuple):
    """Of runs that have ended."""

    runs: int = 0
    failed: int = 0
    usage: Usage = Usage()

    def plus(self, other: "Sums") -> "Sums":
        return Sums(self.runs + other.runs, self.failed + other.failed, self.usage.plus(other.usage))


def digest(*values: object) -> str:
    """Short and ASCII, so that an index can hold it whatever text a client chose."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


def thread_digest(thread: Thread) -> str:
    return digest(thread.thread_id, thread.created_at)  # a later thread can take the same id


@dataclass(frozen=True)
class Delivery:
    """A webhook event for one receiver."""

    id: str  # the `webhook-id`
    run_id: str
    receiver: str  # a digest, since its URL can hold credentials
    host: str
    url: str  # empty, unless a client named it
    body: str
    created: float
    attempts: int = 0


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """Once a record is stored with a status that ends it, it never changes."""

    run_id: str
    thread_id: str
    thread: str  # its `thread_digest`
    route: str
    params: Mapping[str, Any] = field(default_factory=dict)  # for the middleware to judge
    metadata: Mapping[str, Any] = field(default_factory=dict)  # the client's, on LangGraph's wire
    owner: Any = None  # a principal's id, or a thread policy's stamp
    owner_key: str = ""  # as it is looked up and limited. Threads of no principal and no stamp share "".
    status: RunStatus = "running"
    outcome: str | None = None  # as in the `done` event, which tells a pause from a cancellation
    background: bool = False
    claim: str | None = None  # the revision of the thread while the run holds it
    serial: int = field(default_factory=next_serial)  # orders runs by creation
    created_at: str = field(default_factory=timestamp)
    updated_at: str = field(default_factory=timestamp)
    duration_ms: int | None = None
    error: str | None = None
    error_type: str | None = None
    error_is_public: bool = False  # a principal may read it
    models: Mapping[str, Usage] = field(default_factory=dict)
    # Steps, and whatever else a list of runs does not need. None if it was not read.
    detail: Mapping[str, Any] | None = None
    webhook: str | None = None  # the URL that a LangGraph client named, which is stored until the run ends
    output: Any = None  # for that webhook, and not stored
    deliveries: Sequence[Delivery] = ()  # the write that ends the record puts these in the outbox

    @property
    def has_ended(self) -> bool:
        return self.status not in ("pending", "running")

    @property
    def owner_name(self) -> str | None:
        is_text = self.owner is None or isinstance(self.owner, str)
        return self.owner if is_text else json.dumps(self.owner, sort_keys=True)

    @property
    def usage(self) -> Usage:
        total = Usage()
        for each in self.models.values():
            total = total.plus(each)
        return total

    def row(self) -> dict[str, Any]:
        """The values of the columns."""
        fields = dict(vars(self))
        detail = fields.pop("detail")
        fields |= {"output": None, "deliveries": (), "webhook": None if self.has_ended else self.webhook}
        return {
            **{name: fields.pop(name) for name in _IN_COLUMNS},
            "owner": digest(self.owner_key),
            "route": digest(self.route),
            "cost": self.usage.known_cost_usd,
            "record": _compact({name: each for name, each in fields.items() if each}),
            "detail": None if detail is None else _compact(detail),
        }

    @classmethod
    def from_row(cls, row: Sequence[Any], detail: str | None = None) -> Self:
        """`row` has the values of `READ_COLUMNS`."""
        fields = json.loads(row[0]) | dict(zip(_IN_COLUMNS, row[1:], strict=True))
        fields["models"] = {name: Usage(*each) for name, each in fields.get("models", {}).items()}
        if fields["status"] not in ("pending", "running"):
            fields.setdefault("duration_ms", 0)
        return cls(**fields, detail=json.loads(detail) if detail else None)


@dataclass(frozen=True, kw_only=True)
class RunQuery:
    """Each field that is not None narrows the search."""

    thread: Thread | None = None
    owner_key: str | None = None
    route: str | None = None
    status: RunStatus | None = None
    since: datetime | None = None
    before: int | None = None  # the `serial` of the last run of the previous page


def _compact(value: Mapping[str, Any]) -> str:
    return json.dumps(value, separators=(",", ":"))
