"""Fixture files: reading them, recording them, and the other forms that fixtures are given in."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from b4run.errors import redact

from .fixture import Fixture, FixtureError, checked
from .request import SUMMARY_PROMPT, ModelRequest
from .scripts import Script

Fixtures: TypeAlias = Script | Sequence[Fixture | Script | Mapping[str, Any]] | str | Path | None
Exchange: TypeAlias = tuple[ModelRequest, Any]  # with the AIMessage that answered


def as_fixtures(value: Fixtures, base_dir: str | Path | None = None) -> list[Fixture]:
    """A relative path starts at `base_dir`, or else at the working directory."""
    if value is None:
        return []
    if isinstance(value, Script):
        return value.build()
    if isinstance(value, str | os.PathLike):
        return load_fixtures(Path(base_dir or "", value))
    return _entries(value, "fixtures")


def load_fixtures(path: str | Path) -> list[Fixture]:
    """Reads a JSON file of fixtures, `{"fixtures": [...]}` or a bare list. Raises `FixtureError`."""
    try:
        data = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise FixtureError(f"{path}: the fixture file cannot be read: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise FixtureError(f"{path}:{error.lineno}:{error.colno}: not JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise FixtureError(f"{path}: not JSON: {error}.") from None
    return _entries(data, str(path))


def write_fixtures(path: str | Path, fixtures: Fixtures) -> None:
    """Writes fixtures to a JSON file, replacing it whole or not at all."""
    write_json(path, {"fixtures": [each.to_json() for each in as_fixtures(fixtures)]})


def write_json(path: str | Path, data: object) -> None:
    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # A recording costs money, so a write that fails leaves the old one whole.
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(text.encode(errors="backslashreplace"))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _entries(data: Any, where: str) -> list[Fixture]:
    entries = data.get("fixtures") if isinstance(data, Mapping) else data
    if not isinstance(entries, list | tuple):
        raise FixtureError(f'{where}: expected a list of fixtures, or {{"fixtures": [...]}}.')
    found: list[Fixture] = []
    for number, entry in enumerate(entries, 1):
        found += entry.build() if isinstance(entry, Script) else [checked(entry, f"{where}, entry {number}")]
    return found


def fixtures_of(exchanges: Sequence[Exchange]) -> list[Fixture]:
    """Real exchanges as fixtures. Only words and tool calls are kept: no options, headers or secrets."""
    requests = [request for request, _ in exchanges]
    return [
        Fixture.model_validate(_redacted({"match": _match(request, requests), "response": _response(answer)}))
        for request, answer in exchanges
    ]


def _match(request: ModelRequest, requests: Sequence[ModelRequest]) -> dict[str, Any]:
    if request.is_summary:
        return {"systemMessage": SUMMARY_PROMPT}
    match: dict[str, Any] = {"userMessage": request.user_message, "step": request.step}
    # Models that are asked the same thing side by side may be asked in another order next time.
    rivals = [
        each for each in requests if (each.user_message, each.step) == (request.user_message, request.step)
    ]
    if any(each.model != request.model for each in rivals):
        match["model"] = request.model
    if prompts := {each.system_prompt for each in rivals} - {request.system_prompt}:
        # The first line is the author's own. Later ones hold memories and plans, which vary by run.
        line = request.system_prompt.strip().partition("\n")[0]
        if not any(line in prompt for prompt in prompts):
            match["systemMessage"] = line
    return match


def _response(answer: Any) -> dict[str, Any]:
    calls = [
        {"name": call["name"] or "unknown", "arguments": call["args"] or {}, "id": call["id"]}
        for call in (*answer.tool_calls, *answer.invalid_tool_calls)
    ]
    response: dict[str, Any] = {"toolCalls": calls} if calls else {}
    if answer.text or not calls:
        response["content"] = str(answer.text)
    blocks = (each.get("reasoning") or "" for each in answer.content_blocks if each["type"] == "reasoning")
    response["reasoning"] = "".join(blocks) or answer.additional_kwargs.get("reasoning_content") or None
    if usage := answer.usage_metadata:
        response["usage"] = {"inputTokens": usage["input_tokens"], "outputTokens": usage["output_tokens"]}
    metadata = answer.response_metadata
    if str(metadata.get("finish_reason") or metadata.get("stop_reason")).lower() in ("length", "max_tokens"):
        response["finishReason"] = "length"
        # LangChain completes cut-off arguments into ones that would run.
        raw = {each["id"]: each["args"] for each in getattr(answer, "tool_call_chunks", ())}
        for call in calls:
            call["arguments"] = raw.get(call["id"], call["arguments"]) or ""
    return response


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(name): _redacted(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each) for each in value]
    return redact(value) if isinstance(value, str) else value
