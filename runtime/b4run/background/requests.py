"""What a run was asked to do, as it is stored, and the idempotency key that identifies that request."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import sqlalchemy as sa

from ..errors import RequestError
from ..routes.answers import CANCELLED
from ..runs import BackgroundRun, Caller
from ..runs.approvals import Answers
from ..runs.planning import PLAIN, Options
from ..stores import Thread
from ..support.jsonable import survives_json
from . import records
from .records import digests, key_of, runs


class RunRequest(NamedTuple):
    input: Any
    caller: Caller
    context: Mapping[str, Any]
    answers: Answers | None  # with these, it is a resume
    options: Options = PLAIN

    def to_json(self) -> str:
        for name, value in self.caller.middleware.items():
            if not survives_json({name: value}):  # the run must get back just what the middleware gave
                message = f"A background run stores the middleware's context, so `{name}` must be JSON."
                raise RequestError(500, "context_not_json", message)
        answers = [[id] if payload is CANCELLED else [id, payload] for id, payload in self.answers or ()]
        fields = {"input": self.input, "context": dict(self.context), "answers": answers or None}
        fields["options"] = self.options.to_json()
        return json.dumps(fields | self.caller.to_json())

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        answers = [(id, payload[0] if payload else CANCELLED) for id, *payload in fields["answers"] or ()]
        options = Options.from_json(fields.get("options", {}))
        return cls(fields["input"], Caller.from_json(fields), fields["context"], answers or None, options)


class IdempotencyKey(NamedTuple):
    """An `Idempotency-Key` names one run of a thread, and the request that asked for it."""

    run_id: str
    route: str | None  # None for a resume, which takes its thread's route
    digest: str

    @classmethod
    def of(cls, thread: Thread, key: str, route: str | None, body: Any, context: Mapping[str, Any]) -> Self:
        """`body` is the input, or a resume's answers as they were sent. Credentials play no part."""
        return cls(records.id_from(json.dumps([key_of(thread), key])), route, _digest(route, body, context))

    def first_run(self, db: sa.Connection, thread_key: str) -> BackgroundRun | None:
        """The run that has this key already. It refuses a key that came with another request."""
        if not (found := records.find(db, thread_key, [self.run_id])):
            deleted = sa.select(runs.c.run_id).filter_by(run_id=self.run_id, status=records.DELETED)
            if db.scalar(deleted):
                message = "The run of this `Idempotency-Key` was deleted or rolled back. Use a new key."
                raise RequestError(422, "idempotency_key_reused", message)
            return None
        if not self._matches(db, found[0]):
            message = "This `Idempotency-Key` was used on the thread with another route, input, context or "
            message += "answer. Nothing was queued. Send a new request with a new key."
            raise RequestError(422, "idempotency_key_reused", message)
        return found[0]

    def store(self, db: sa.Connection, thread_key: str) -> None:
        db.execute(digests.insert().values(thread_key=thread_key, run_id=self.run_id, digest=self.digest))

    def _matches(self, db: sa.Connection, run: BackgroundRun) -> bool:
        if digest := db.scalar(sa.select(digests.c.digest).where(digests.c.run_id == self.run_id)):
            return bool(digest == self.digest)
        # An earlier release stored no digest, and a run's request is kept only until the run ends.
        if not (row := records.read_open(db, self.run_id)):
            return self.route in (None, run.route)
        request = RunRequest.from_json(row.request)
        if request.answers is not None:
            return self.route is None
        return _digest(run.route, request.input, request.context) == self.digest


def _digest(route: str | None, body: Any, context: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps([route, body, dict(context)], sort_keys=True).encode()).hexdigest()
