"""Reasoning effort, sent only to a model that takes it: the others answer 400."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_SCALE = ("none", "minimal", "low", "medium", "high", "xhigh")
_USUAL = ("low", "medium", "high")

# For the models whose LangChain profile lists no levels. The first match wins.
_FAMILIES: Mapping[str, Sequence[tuple[str, Sequence[str]]]] = {
    "openai": [
        (r"-chat|^o1-(mini|preview)", ()),
        (r"^(ft:)?(o\d|codex-)|gpt-oss", _USUAL),
        (r"(^|[:/])gpt-([5-9]|\d\d)", _SCALE),
    ],
    "google": [(r"gemini-([3-9]|\d\d)", _USUAL)],
    "xai": [(r"^grok-3-mini", ("low", "high"))],
    "groq": [(r"gpt-oss", _USUAL)],
    "ollama": [(r"gpt-oss", _USUAL)],
    "openrouter": [(r"", _SCALE)],  # it translates the setting, or drops it, for each model
}


def effort_options(provider: str, model_id: str, profile: Mapping[str, Any], effort: str) -> dict[str, Any]:
    """The constructor's options for the model's nearest level, or none."""
    known = next(
        (levels for pattern, levels in _FAMILIES.get(provider, ()) if re.search(pattern, model_id)), ()
    )
    levels = [level for level in _SCALE if level in (profile.get("reasoning_effort_levels") or known)]
    if not levels:
        return {}
    wanted = _SCALE.index(effort)
    level = min(reversed(levels), key=lambda each: abs(_SCALE.index(each) - wanted))
    if provider == "openrouter":
        return {"reasoning": {"effort": level}}
    return {"reasoning" if provider == "ollama" else "reasoning_effort": level}
