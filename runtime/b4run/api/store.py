"""A thread's record, and what every store provides."""

import json
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, Self

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from ..support.times import timestamp
from . import thread_index

Status = Literal["idle", "busy", "interrupted"]

STAMP = "b4:access"  # where the thread policy's stamp is in the metadata
SAVED_ASSISTANT = "b4:assistant"  # where the metadata of a run, and of its thread, names one
NOBODY = ""
LOST_THREAD = "The run was stopped, because it lost its lease on the thread."


def new_revision() -> str:
    return secrets.token_hex(8)


_last_serial = 0


def next_serial(count: int = 1) -> int:
    """The time in nanoseconds, made to rise even where the clock is coarse. The first of `count` in a row."""
    global _last_serial
    first = max(_last_serial + 1, time.time_ns())
    _last_serial = first + count - 1
    return first


@dataclass(frozen=True)
class Thread:
    """A thread's record. A store must keep every field, as `to_json` does, since some say who owns it."""

    thread_id: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    status: Status = "idle"
    route: str | None = None  # the last run's. Clients can write `metadata`, so that copy is not trusted.
    routes: Sequence[str] = ()  # every route that has run, and so may have written to the state
    params: Mapping[str, Any] = field(default_factory=dict)
    unfinished: bool = False  # the last run did not reach its end
    interrupts: Sequence[Mapping[str, Any]] = ()
    # Those given so far to `interrupts`, by `resumeKey`. The run goes on once it has them all.
    answers: Mapping[str, Any] = field(default_factory=dict)
    job: Mapping[str, Any] = field(default_factory=dict)  # of the last run that can be tried again
    created_at: str = field(default_factory=timestamp)
    updated_at: str = field(default_factory=timestamp)  # Postgres finds it just before `revision`
    revision: str = field(default_factory=new_revision)
    serial: int = field(default_factory=next_serial)  # orders threads by creation
    # The id of the principal that made it. `NOBODY` if none did, in an app that signs its callers in.
    owner: str | None = None
    requester: Mapping[str, Any] = field(default_factory=dict)  # whom the paused run goes on as
    approvals: Sequence[Mapping[str, Any]] = ()  # who answered each prompt, what and when
    ttl: Mapping[str, Any] = field(default_factory=dict)  # its own: `seconds` and `strategy`

    @property
    def waiting(self) -> list[Mapping[str, Any]]:
        """The interrupts that have no answer yet."""
        return [each for each in self.interrupts if each["resumeKey"] not in self.answers]

    @property
    def is_answered(self) -> bool:
        """Whether every interrupt has its answer stored, and the run that uses them has yet to end."""
        is_tried = self.job.get("run_id") and not self.job.get("ended")
        found = self.job["before"] if is_tried and not self.interrupts else vars(self)
        return bool(found["interrupts"]) and all(
            each["resumeKey"] in found["answers"] for each in found["interrupts"]
        )

    @property
    def last_change(self) -> tuple[str, int, str]:
        """Orders threads by their last change, with no ties."""
        return self.updated_at, self.serial, self.thread_id

    def changed(self, **fields: Any) -> Self:
        return replace(self, **fields, updated_at=timestamp(), revision=new_revision()).indexed()

    def indexed(self) -> Self:
        """With the metadata by which a search finds it for its owner and its approvers."""
        return replace(
            self, metadata=thread_index.without_index(self.metadata) | dict(thread_index.entries(self))
        )

    def with_amendments(self, claimed: "Thread", stored: "Thread") -> Self:
        """With what a store's `amend` has changed since a run claimed the thread."""
        before = thread_index.labels(claimed.metadata)
        changes = {
            name: value
            for name, value in stored.metadata.items()
            if not thread_index.labels({name: value}) <= before
        }
        return replace(self, metadata={**self.metadata, **changes}, ttl=stored.ttl).indexed()

    def to_json(self) -> str:
        """ASCII only, so that any text column can hold it."""
        # What a thread does not use is left out, so that an older replica can read it during an upgrade.
        optional = "job", "owner", "requester", "approvals", "ttl"
        unused = [name for name in optional if vars(self)[name] in (None, {}, ())]
        return json.dumps({name: value for name, value in vars(self).items() if name not in unused})

    @classmethod
    def from_json(cls, record: str) -> Self:
        """Reads what `to_json` wrote."""
        stored = json.loads(record)
        fields: dict[str, Any] = {name: () if value == [] else value for name, value in stored.items()}
        return cls(**fields)


class Grants(Protocol):
    """What people have allowed with `always`, under a key that names the permission and its owner.

    A key such as `user:ann|bash` has no fixed length. `b4c grants` needs two more async methods.
    `list_grants()` returns every `(key, pattern)`. `revoke_grants(keys, pattern)` removes the pattern
    under each key, or all of their patterns if it is None. Without it, a deleted thread's grants stay,
    unused.
    """

    async def patterns(self, key: str) -> Sequence[str]:
        """The patterns that have been added under this key."""

    async def add(self, key: str, pattern: str) -> None:
        """Adding one that is already there changes nothing."""


class Store(Protocol):
    """Where an app keeps its threads, checkpoints and grants. Give your own to `Config(store=...)`.

    `save` and `delete` must compare the stored `revision` and write in one atomic step. That is what keeps a
    thread to one run, in one process or in several. Raise `StoreError` for a fault, and the client gets 503.

    A store may also have `async amend(thread_id, revision, change) -> Thread | None`. It applies `change` to
    the metadata and `ttl` of a busy thread, atomically, and leaves its revision and its run alone. The `save`
    that ends the run must then keep the change. Without it, a busy thread cannot be updated.

    It may also have `search_by_change`, which is `search` with the greatest `Thread.last_change` first.
    Without it, a search in that order, the default of LangGraph's clients, reads every match. If you override
    `search` in a built-in store, override this too.
    """

    @property
    def checkpointer(self) -> BaseCheckpointSaver[Any]:
        """The LangGraph checkpointer that holds each thread's state."""

    @property
    def grants(self) -> Grants:
        """What people have allowed with `always`."""

    @property
    def items(self) -> BaseStore:
        """What graphs keep across threads. If a store leaves it out, only the code that uses it fails."""

    async def get(self, thread_id: str) -> Thread | None:
        """A thread that a dead process left busy reads as interrupted."""

    async def search(
        self, metadata: Mapping[str, Any], status: Status | None, limit: int, after: Thread | None
    ) -> Sequence[Thread]:
        """Newest first, those with these top-level values and, as `get` reads it, this status.

        `after` is the last thread of the previous page. It may have been deleted since.
        """

    async def save(self, thread: Thread, replacing: Thread | None) -> bool:
        """False if the stored record is no longer `replacing`. Saving it as busy makes this the owner.

        If ending a run raises, the thread must not go on reading as busy.
        """

    async def delete(self, thread: Thread) -> bool:
        """Removes the record and every checkpoint, or if the record has changed, nothing."""

    async def request_cancel(self, thread: Thread) -> None:
        """Asks the process that owns a busy thread to cancel its run."""

    async def cancel_requests(self) -> Sequence[str]:
        """The ids of this process's threads for which another has asked that, or that it has lost."""

    async def ping(self) -> None:
        """Raises `StoreError` while writes would fail. `/readyz` calls it."""

    async def close(self) -> None:
        """Releases the store at shutdown. It must be safe to call twice."""
