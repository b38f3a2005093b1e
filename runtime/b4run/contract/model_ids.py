"""Known model ids, for catching typos. The lists only advise: any id is sent as written."""

import re

_KNOWN = {
    "openai": """
        chatgpt-4o codex-mini gpt-3.5-turbo gpt-4 gpt-4-turbo gpt-4.1 gpt-4.1-mini gpt-4.1-nano gpt-4o
        gpt-4o-mini gpt-5 gpt-5-chat gpt-5-mini gpt-5-nano gpt-5.1 gpt-5.1-chat gpt-5.1-codex gpt-5.1-mini
        gpt-5.2 gpt-5.2-chat gpt-5.2-pro gpt-5.3-chat gpt-5.3-codex gpt-5.4 gpt-5.4-mini gpt-5.4-nano
        gpt-5.4-pro gpt-5.5 gpt-5.5-pro gpt-5.6 gpt-5.6-luna gpt-5.6-sol gpt-5.6-terra gpt-6-astra gpt-6-luna
        gpt-6-sol gpt-6.1-sol gpt-6.1-terra gpt-6.2-astra gpt-6.2-sol gpt-6.3-astra o1 o1-mini o3 o3-mini
        o4-mini
    """,
    "anthropic": """
        claude-fable-5 claude-fable-5-1 claude-fable-5-2 claude-haiku-4-5 claude-haiku-5-5 claude-mythos-5
        claude-mythos-5-1 claude-mythos-5-2 claude-opus-4-5 claude-opus-4-6 claude-opus-4-7 claude-opus-4-8
        claude-opus-5 claude-opus-5-5 claude-opus-5-6 claude-sonnet-4-5 claude-sonnet-4-6 claude-sonnet-5
        claude-sonnet-5-5 claude-sonnet-5-6
    """,
    "google": """
        gemini-2.5-flash gemini-2.5-flash-lite gemini-2.5-pro gemini-3-flash gemini-3-pro
        gemini-3.1-flash-lite gemini-3.1-pro gemini-3.5-flash gemini-3.5-flash-lite gemini-3.6-flash
        gemini-3.7-flash gemini-3.8-flash gemini-4-argon gemini-4-carbon gemini-4-hydrogen gemini-4-neon
        gemini-flash gemini-flash-lite gemini-pro
    """,
    "xai": """
        grok-3 grok-3-mini grok-4 grok-4.20-0309-non-reasoning grok-4.20-0309-reasoning grok-4.3 grok-4.5
        grok-4.6 grok-4.7 grok-build-0.1
    """,
}
_SNAPSHOT = r"-(latest|preview|\d{4}-\d\d-\d\d|\d{8}|\d{4})$"


def known_ids(provider: str) -> list[str]:
    return _KNOWN.get(provider, "").split()


def looks_unknown(provider: str, model: str) -> bool:
    """Never true for a provider that hosts other makers' models, or for a fine-tune."""
    known = known_ids(provider)
    return bool(known) and not model.startswith("ft:") and re.sub(_SNAPSHOT, "", model) not in known
