"""What a run was asked to do, as it is stored until the run ends."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from ..errors import RequestError
from ..graphs.prompts import CANCELLED


class Request(NamedTuple):
    input: Any
    middleware: Mapping[str, Any]
    context: Mapping[str, Any]
    answers: Sequence[tuple[str, Any]] | None  # with these, it is a resume

    def to_json(self) -> str:
        for name, value in self.middleware.items():
            if not _survives({name: value}):
                message = f"A background run stores the middleware's context, so `{name}` must be JSON."
                raise RequestError(500, "context_not_json", message)
        answers = [[id] if payload is CANCELLED else [id, payload] for id, payload in self.answers or ()]
        mappings = {"middleware": dict(self.middleware), "context": dict(self.context)}
        return json.dumps({"input": self.input, **mappings, "answers": answers or None})

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        answers = [(id, payload[0] if payload else CANCELLED) for id, *payload in fields["answers"] or ()]
        return cls(fields["input"], fields["middleware"], fields["context"], answers or None)


def _survives(value: Any) -> bool:
    """The run must get back just what the middleware gave, and a tuple or a number as a key would change."""
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False
