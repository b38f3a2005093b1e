"""What each provider's API takes in a request."""

import re
from dataclasses import dataclass, replace
from typing import Any

from ..contract.provider_limits import MOST_TOOLS
from . import claude

ORIGIN = "b4_provider"  # in an answer's metadata, where LangChain's `model_provider` is shared by two

_ALL_MEDIA = frozenset({"image", "audio", "video", "pdf", "file"})
_IMAGES = frozenset({"image"})
_MISTRAL_FAMILY = re.compile(r"(mi[sx]|minis|magis|codes|devs|pix)tral", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    origin: str  # what its own answers are marked with. Only those go back with their reasoning.
    is_shared: bool = False  # LangChain marks them as another provider's, so they get `ORIGIN`
    vendor: str = ""  # of a router's model: reasoning is not portable between vendors
    own_blocks: bool = False  # its answers go back as blocks, not as text
    thinking: str = "any"  # which reasoning blocks go back: any, signed, encrypted or none
    call_id: re.Pattern[str] = re.compile(r".+", re.DOTALL)
    later_system: str = "never"  # or anywhere, or before_answer
    takes_empty: bool = False  # a user's or a tool's message
    user_first: bool = False  # and between any two answers
    user_last: bool = False
    user_after_tool: bool = True
    user_after_user: bool = True
    context_in_result: bool = False  # a user's message would end the turn, and with it the reasoning
    media: frozenset[str] = _IMAGES
    links: frozenset[str] = _IMAGES  # the media that it fetches from a URL
    tool_media: frozenset[str] = frozenset()  # the media that a tool's message can hold
    moved_media: frozenset[str] = _ALL_MEDIA  # of the others, those to send after the results
    cache_marker: str | None = None  # cache_control or cachePoint
    most_tools: int | None = None


_OPENAI = Dialect(
    "openai",
    call_id=re.compile(r".{1,40}"),
    later_system="anywhere",
    takes_empty=True,
    media=frozenset({"image", "audio", "pdf"}),
    most_tools=MOST_TOOLS["openai"],
)
_DOCUMENTS = frozenset({"image", "pdf", "file"})
_RESPONSES = replace(
    _OPENAI,
    own_blocks=True,
    call_id=re.compile(r".{1,64}"),
    context_in_result=True,
    media=_DOCUMENTS,
    links=_DOCUMENTS,
    tool_media=_DOCUMENTS,
    most_tools=None,
)
_PLAIN_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_GEMINI = Dialect(
    "google_genai",
    own_blocks=True,
    user_first=True,
    user_last=True,
    context_in_result=True,
    media=_ALL_MEDIA,
    links=_ALL_MEDIA,
    tool_media=_ALL_MEDIA,
)
_DIALECTS = {
    "openai": _OPENAI,
    "azure_openai": _OPENAI,
    # The rules are those of the model's chat template, so these are the ones that all templates take.
    "compatible": Dialect(
        "compatible",
        is_shared=True,
        user_first=True,
        user_after_user=False,
        context_in_result=True,
        media=_ALL_MEDIA,
        moved_media=_IMAGES,
    ),
    "anthropic": Dialect(
        "anthropic",
        own_blocks=True,
        call_id=_PLAIN_ID,
        user_first=True,
        media=frozenset({"image", "pdf"}),
        links=frozenset({"image", "pdf"}),
        tool_media=frozenset({"image", "pdf"}),
    ),
    "bedrock": Dialect(
        "bedrock_converse",
        own_blocks=True,
        call_id=_PLAIN_ID,
        user_first=True,
        user_last=True,
        user_after_tool=False,
        media=_DOCUMENTS | {"video"},
        links=frozenset(),
    ),
    "google": _GEMINI,
    "google_vertexai": replace(_GEMINI, origin="google_vertexai", is_shared=True),
    "mistral": Dialect("mistralai", own_blocks=True),
    "groq": Dialect("groq", most_tools=MOST_TOOLS["groq"]),
    "xai": Dialect("xai"),
    "ollama": Dialect("ollama", context_in_result=True, links=frozenset()),
    "openrouter": Dialect(
        "openrouter",
        call_id=re.compile(r"[\w.:-]{1,40}"),
        user_first=True,
        media=_ALL_MEDIA,
        links=_ALL_MEDIA,
    ),
}


def dialect_of(provider: str, model_id: str, chat: Any, *, responses: bool) -> Dialect | None:
    """None for a model of a class that is not known here."""
    dialect = _DIALECTS.get(provider)
    if dialect is None:
        return None
    if responses:
        dialect = replace(_RESPONSES, thinking="encrypted" if chat.store is False else "any")
    if provider == "azure_openai":  # neither can read the other's encrypted reasoning
        return replace(dialect, origin=provider, is_shared=True)
    if provider == "openrouter":
        dialect = replace(dialect, vendor=model_id.lstrip("~").rpartition("/")[0])
    if provider == "mistral" or _MISTRAL_FAMILY.search(model_id):  # its tokenizer checks, whoever serves it
        return replace(
            dialect,
            call_id=dialect.call_id if provider == "bedrock" else re.compile(r"[a-zA-Z0-9]{9}"),
            user_first=True,
            user_last=True,
            user_after_tool=False,
        )
    if (version := claude.version_of(model_id)) and provider in ("anthropic", "bedrock", "openrouter"):
        dialect = replace(dialect, user_last=version >= (4, 6), user_after_tool=True)
        if provider == "openrouter":
            return replace(dialect, call_id=re.compile(r"[a-zA-Z0-9_-]{1,40}"), cache_marker="cache_control")
        takes_system = (getattr(chat, "profile", None) or {}).get("mid_conversation_system_messages")
        return replace(
            dialect,
            thinking="none"
            if version >= claude.BINDS_THINKING and not claude.has_binding(chat)
            else "signed",
            later_system="before_answer" if takes_system and provider == "anthropic" else "never",
            tool_media=dialect.media - {"video"},
            cache_marker=claude.cache_marker(provider, version, chat),
        )
    return dialect
