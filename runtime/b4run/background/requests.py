"""What a run was asked to do, as it is stored until the run ends."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from ..errors import RequestError
from ..routes.answers import CANCELLED
from ..runs import Caller
from ..runs.approvals import Answers
from ..support.jsonable import survives_json


class Request(NamedTuple):
    input: Any
    caller: Caller
    context: Mapping[str, Any]
    answers: Answers | None  # with these, it is a resume

    def to_json(self) -> str:
        for name, value in self.caller.middleware.items():
            if not survives_json({name: value}):  # the run must get back just what the middleware gave
                message = f"A background run stores the middleware's context, so `{name}` must be JSON."
                raise RequestError(500, "context_not_json", message)
        answers = [[id] if payload is CANCELLED else [id, payload] for id, payload in self.answers or ()]
        fields = {"input": self.input, "context": dict(self.context), "answers": answers or None}
        return json.dumps(fields | self.caller.to_json())

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        answers = [(id, payload[0] if payload else CANCELLED) for id, *payload in fields["answers"] or ()]
        return cls(fields["input"], Caller.from_json(fields), fields["context"], answers or None)
