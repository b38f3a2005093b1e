"""Recognises the secret keys of model providers and common services."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Each shape starts with fixed text, which `re` finds quickly. Of two that match, the first names the key.
_SHAPES = (
    ("an Anthropic", "sk-ant-", r"[\w-]{32,}"),
    ("an OpenRouter", "sk-or-", r"[\w-]{32,}"),
    ("an OpenAI", "sk-", r"(?:proj|svcacct|admin)-[\w-]{32,}"),
    ("an API", "sk-", r"(?:lf-[a-f0-9-]{36}|[A-Za-z0-9]{32,})"),
    ("a Google", "AIza", r"[\w-]{35,}"),
    ("a Groq", "gsk_", r"[A-Za-z0-9]{40,}"),
    ("an xAI", "xai-", r"[A-Za-z0-9]{40,}"),
    ("an AWS", "AKIA", r"[A-Z0-9]{16}\b"),
    ("a Hugging Face", "hf_", r"[A-Za-z0-9]{34,}"),
    ("a LangSmith", "lsv2_", r"(?:pt|sk)_\w{32,}"),
    ("a Tavily", "tvly-", r"(?:dev-|prod-)?[A-Za-z0-9]{28,}"),
    ("a Perplexity", "pplx-", r"[A-Za-z0-9]{40,}"),
    ("a Pinecone", "pcsk_", r"\w{50,}"),
    *(("a GitHub", f"gh{kind}_", r"[A-Za-z0-9]{36,}") for kind in "pos"),
    ("a GitHub", "github_pat_", r"\w{50,}"),
    ("a GitLab", "glpat-", r"[\w-]{20,}"),
    ("a Slack", "xox", r"[abpr]-\d{8,}-[A-Za-z0-9-]{20,}"),
    *(("a Stripe", start, r"[A-Za-z0-9]{24,}") for start in ("sk_live_", "rk_live_")),
    ("a SendGrid", "SG.", r"[\w-]{22}\.[\w-]{43}"),
)
_PLACEHOLDER = r"(?i)xxxx|your|example|placeholder|dummy|fake|redacted|changeme|replace|insert|[-_]test|0{8}"


class Key(NamedTuple):
    kind: str  # with its article
    start: int
    text: str


def find_keys(text: str) -> list[Key]:
    return sorted({key.start: key for key in reversed([*_matches(text)])}.values(), key=lambda key: key.start)


def without_keys(text: str, keys: list[Key]) -> str:
    """A message may quote only the start of a key, or its two ends."""
    for key in keys:
        text = re.sub(re.escape(key.text[:10]) + r"[\w.…-]*", "...", text)
    return text


def _matches(text: str) -> Iterator[Key]:
    for kind, start, rest in _SHAPES:
        if start in text:
            for match in re.finditer(
                rf"{re.escape(start)}(?<![\w-].{{{len(start)}}})({rest})", text, re.ASCII
            ):
                if _looks_random(match[1]):
                    yield Key(kind, match.start(), match[0])


def _looks_random(text: str) -> bool:
    is_words = not re.search("[A-Za-z0-9]{12}", text) or not re.search("[A-Z0-9]", text)
    return not is_words and len(set(text[-16:])) > 3 and not re.search(_PLACEHOLDER, text)
