"""A case's recording, which also says what the models were asked, so that replay can tell it is stale."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from b4c.testing.models.files import write_json
from b4c.testing.models.fixture import FixtureError
from b4c.testing.models.request import ModelRequest, role_of
from b4c.testing.models.session import Models
from b4run.errors import redact

_KEY = "recordedWith"
_LABELS = {
    "model": "the model",
    "systemPrompt": "the system prompt",
    "tools": "the tools",
    "userMessages": "the user messages",
}
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
# What a prompt can hold that differs from one run to the next: dates, times and ids.
_VARYING = re.compile(
    r"\b(?:[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\b|[0-9a-f]{16,}\b"
    r"|\d{4}([-/.])\d\d?\1\d\d?T?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}\b"
    rf"|{_DAY} {_MONTH},? \d{{4}}|{_MONTH} +{_DAY}\b(?:,? \d{{4}})?|{_MONTH} \d{{4}}"
    r"|(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b"
    r"|1\d{9}(?:\d{3})?(?:\.\d+)?\b)"
    r"|(?<!\d)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm]\b)?(?: ?[-+]\d\d:?\d\d|Z| [A-Z]{2,3}T| UTC)?"
    r"(?: \d{4}\b)?"
)


def write_recording(path: Path, models: Models) -> None:
    asked = _asked(models.requests)
    with suppress(OSError, ValueError):  # a key that the author has deleted stays deleted
        if (earlier := _recorded_with(path)) is not None:
            asked = {key: values for key, values in asked.items() if key in earlier}
    write_json(path, {_KEY: asked, "fixtures": [each.to_json() for each in models.recorded]})


def changes_since(path: Path, requests: Sequence[ModelRequest]) -> list[str]:
    """What differs in these requests from the recorded ones. A key that the file lacks is not compared."""
    recorded = _recorded_with(path) or {}
    return [
        f"{_LABELS[key]} (`{_KEY}.{key}`)"
        for key, values in _asked(requests).items()
        if key in recorded and any(each not in recorded[key] for each in values)
    ]


def _recorded_with(path: Path) -> dict[str, list[str]] | None:
    data = json.loads(path.read_bytes())
    if not isinstance(data, dict) or _KEY not in data:
        return None
    found = data[_KEY]
    if not (isinstance(found, dict) and all(k in _LABELS and isinstance(v, list) for k, v in found.items())):
        raise FixtureError(f"{path}: `{_KEY}` may hold only lists, under {', '.join(_LABELS)}.")
    return found


def _asked(requests: Sequence[ModelRequest]) -> dict[str, list[str]]:
    """Tools' results, the plan and the memory index are left out: replay is there to run that code anew."""

    def texts(role: str) -> list[str]:
        said = ([m.text for m in each.messages if role_of(m) == role] for each in asked)
        return sorted({_digest(map(_steady, each)) for each in said})

    asked = [each for each in requests if not each.is_summary]
    return {
        "model": sorted({each.model for each in asked}),
        "systemPrompt": texts("system"),
        "tools": sorted({_digest(sorted(_outline(each._offered))) for each in asked}),
        "userMessages": texts("user"),
    }


def _steady(text: str) -> str:
    """Without what differs between a live run and its replay."""
    if '"lc": 1' in text:  # a judge is shown the whole messages of a run that has no answer
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text, object_hook=_without_metadata), ensure_ascii=False)
    return _VARYING.sub("", redact(text))


def _without_metadata(value: dict[str, Any]) -> Any:
    if value.get("lc") != 1 or not isinstance(fields := value.get("kwargs"), dict):
        return value
    content = fields.get("content")
    if isinstance(content, list):
        content = "".join(each.get("text", "") if isinstance(each, dict) else str(each) for each in content)
    return [content, [[each.get("name"), each.get("args")] for each in fields.get("tool_calls", ())]]


def _outline(value: Any) -> Iterator[str]:
    """The words of the tools, without the shape that a provider's package has given them."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from _outline(each)
    elif isinstance(value, Mapping):
        for key, each in value.items():
            if key in ("name", "description") and isinstance(each, str):
                yield from filter(None, [_VARYING.sub("", each)])
            elif key == "enum" and isinstance(each, list):
                yield from map(str, each)
            elif key == "properties" and isinstance(each, Mapping):
                yield from (*each, *_outline(list(each.values())))
            else:
                yield from _outline(each)


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()[:16]
