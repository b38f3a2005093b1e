"""Real exchanges as fixtures. Only words and tool calls are kept: no options, headers or secrets."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from b4run.errors import redact

from .fixture import Fixture
from .request import SUMMARY_PROMPT, ModelRequest

Exchange: TypeAlias = tuple[ModelRequest, Any]  # with the AIMessage that answered


def fixtures_of(exchanges: Sequence[Exchange]) -> list[Fixture]:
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
