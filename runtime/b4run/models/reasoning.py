"""Reasoning effort, sent only to a model that takes it: the others answer 400."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_SCALE = ("none", "minimal", "low", "medium", "high", "xhigh")
_USUAL = ("low", "medium", "high")
_SAME_MODELS = {"azure_openai": "openai", "google_vertexai": "google"}

# For the models whose LangChain profile lists no levels. The first match wins.
_FAMILIES: Mapping[str, Sequence[tuple[str, Sequence[str]]]] = {
    "openai": [
        (r"-chat|^o1-(mini|preview)", ()),
        (r"^(ft:)?(o\d|codex-)|gpt-oss", _USUAL),
        (r"(^|[:/])gpt-5-pro", ("high",)),
        (r"(^|[:/])gpt-5(\.1)?-codex|(^|[:/])gpt-([6-9]|[1-9]\d)(?<!-35)", _USUAL),
        (r"(^|[:/])gpt-5(?!\.)", ("minimal", *_USUAL)),
        (r"(^|[:/])gpt-5\.1(?!\d)", ("none", *_USUAL)),
        (r"(^|[:/])gpt-5\.", ("none", *_USUAL, "xhigh")),
    ],
    "google": [(r"gemini-([3-9]|\d\d)", _USUAL)],
    "xai": [(r"^grok-3-mini", ("low", "high"))],
    "groq": [(r"gpt-oss", _USUAL)],
    "ollama": [(r"gpt-oss", _USUAL)],
    "openrouter": [(r"", _SCALE)],  # it translates the setting, or drops it, for each model
}


def effort_levels(provider: str, model_id: str, profile: Mapping[str, Any]) -> list[str]:
    families = _FAMILIES.get(_SAME_MODELS.get(provider, provider), ())
    known = next((levels for pattern, levels in families if re.search(pattern, model_id)), ())
    return [level for level in _SCALE if level in (profile.get("reasoning_effort_levels") or known)]


def effort_options(provider: str, model_id: str, profile: Mapping[str, Any], effort: str) -> dict[str, Any]:
    """The constructor's options for the model's nearest level, or none."""
    levels = effort_levels(provider, model_id, profile)
    if not levels:
        return {}
    wanted = _SCALE.index(effort)
    level = min(reversed(levels), key=lambda each: abs(_SCALE.index(each) - wanted))
    if provider == "openrouter":
        return {"reasoning": {"effort": level}}
    return {"reasoning" if provider == "ollama" else "reasoning_effort": level}
