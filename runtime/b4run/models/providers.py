"""What differs between the providers' LangChain classes."""

import importlib
import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr, ValidationError

from ..contract.codes import Code
from ..contract.hints import install_command
from ..contract.providers import Provider
from ..errors import B4Error, InvalidValues, keep_secret
from .clouds import check_location, cloud_defaults, explain_failure

_SILENCE_SECONDS = 300  # the longest wait for the next bytes; some models think for minutes

# Each SDK's own retries are off, or they would multiply the agent's. The HTTP client's read timeout
# replaces LangChain's timer around every chunk, which costs a fifth of a turn's CPU.
_OPENAI_STYLE = {
    "max_retries": 0,
    "timeout": _SILENCE_SECONDS,
    "stream_usage": True,
    "stream_chunk_timeout": None,
}
_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "openai": _OPENAI_STYLE,
    "xai": _OPENAI_STYLE,
    "anthropic": _OPENAI_STYLE,
    "google": {"max_retries": 1, "timeout": _SILENCE_SECONDS},  # it counts attempts, and 0 means its default
    "mistral": {"max_retries": 1, "timeout": _SILENCE_SECONDS},  # it counts attempts
    "groq": {"max_retries": 0, "timeout": _SILENCE_SECONDS},
    "ollama": {},  # it has no retries, and may take long to load a model
    "openrouter": {"max_retries": 0, "timeout": _SILENCE_SECONDS * 1000},
    "azure_openai": _OPENAI_STYLE,
    "bedrock": {"max_retries": 0, "timeout": _SILENCE_SECONDS},
    "google_vertexai": {"max_retries": 1, "timeout": _SILENCE_SECONDS, "vertexai": True},
}
_SECRET_OPTIONS = ("api_key", "ad_token", "session_token", "secret_access_key")
_CREDENTIAL_OPTIONS = ("api_key", "credentials", "vertexai", "azure_ad_token", "token_provider")

# boto3's default session is not safe in threads, and Google's class puts its key in the environment a while.
_one_at_a_time = {"bedrock": threading.Lock(), "google_vertexai": threading.Lock()}
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
_USUAL_EFFORTS = ("low", "medium", "high")
_SAME_MODELS = {"azure_openai": "openai", "google_vertexai": "google"}

# For the models whose LangChain profile lists no levels. The first match wins.
_EFFORTS_BY_FAMILY: Mapping[str, Sequence[tuple[str, Sequence[str]]]] = {
    "openai": [
        (r"-chat|^o1-(mini|preview)", ()),
        (r"^(ft:)?(o\d|codex-)|gpt-oss", _USUAL_EFFORTS),
        (r"(^|[:/])gpt-5-pro", ("high",)),
        (r"(^|[:/])gpt-5(\.1)?-codex|(^|[:/])gpt-([6-9]|[1-9]\d)(?<!-35)", _USUAL_EFFORTS),
        (r"(^|[:/])gpt-5(?!\.)", ("minimal", *_USUAL_EFFORTS)),
        (r"(^|[:/])gpt-5\.1(?!\d)", ("none", *_USUAL_EFFORTS)),
        (r"(^|[:/])gpt-5\.", ("none", *_USUAL_EFFORTS, "xhigh")),
    ],
    "google": [(r"gemini-([3-9]|\d\d)", _USUAL_EFFORTS)],
    "xai": [(r"^grok-3-mini", ("low", "high"))],
    "groq": [(r"gpt-oss", _USUAL_EFFORTS)],
    "ollama": [(r"gpt-oss", _USUAL_EFFORTS)],
    "openrouter": [(r"", _EFFORTS)],  # it translates the setting, or drops it, for each model
}


def model_class(provider: Provider) -> type[BaseChatModel]:
    try:
        found: type[BaseChatModel] = getattr(importlib.import_module(provider.module), provider.model_class)
    except ImportError as error:
        if error.name != provider.module:
            raise
        command = install_command(provider.package + provider.versions)
        message = f"the {provider.id} provider is not installed. Run: {command}"
        raise B4Error(message, Code.PROVIDER_MISSING) from None
    return found


def check_key(provider: Provider, options: Mapping[str, Any]) -> None:
    """Also the endpoint or region. Credentials that an SDK finds by itself are left to the SDK."""
    check_location(provider.id, options)
    given = any(value for name, value in options.items() if name.endswith(_CREDENTIAL_OPTIONS))
    if not given and provider.lacks_key(os.environ):
        names = " or ".join(provider.key_variables)
        raise B4Error(
            f"{names} is not set. The {provider.id} provider needs it for its API key.", Code.API_KEY
        )


def create_model(
    provider: Provider, model_id: str, options: Mapping[str, Any], fitted: Mapping[str, Any] | None = None
) -> BaseChatModel:
    """`fitted` holds more defaults, for this one model. The app's `options` win over them."""
    for name, value in options.items():
        if name.endswith(_SECRET_OPTIONS) and isinstance(value, str | SecretStr):
            keep_secret(value if isinstance(value, str) else value.get_secret_value())
    cls = model_class(provider)
    defaults = {**_DEFAULTS[provider.id], **cloud_defaults(provider.id, options), **(fitted or {})}
    try:
        with _one_at_a_time.get(provider.id, nullcontext()):
            model: Any = _construct(cls, model_id, defaults, options)
    except Exception as error:
        if explained := explain_failure(provider.id, error):
            raise explained from None
        raise
    if provider.id == "openrouter" and not model.max_retries:
        model.client.sdk_configuration.retry_config = None  # left unset, the SDK retries for an hour
    return model  # type: ignore[no-any-return]


def _construct(cls: Any, model_id: str, defaults: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    # Most options have two spellings, and the app's must win whichever it uses.
    names = {each.alias: name for name, each in cls.model_fields.items()}
    given = {names.get(name, name) for name in options}
    kept = {name: value for name, value in defaults.items() if names.get(name, name) not in given}
    if "reasoning" in given:
        kept.pop("reasoning_effort", None)
    try:
        return cls(**{"model": model_id, **kept, **options})
    except ValidationError as error:  # its own text would show the options, keys included
        message = f"{cls.__name__} refuses its options: {InvalidValues.of(error.errors())}"
        raise B4Error(message, Code.AGENT_OPTION) from None


def effort_levels(provider: str, model_id: str, profile: Mapping[str, Any]) -> list[str]:
    families = _EFFORTS_BY_FAMILY.get(_SAME_MODELS.get(provider, provider), ())
    known = next((levels for pattern, levels in families if re.search(pattern, model_id)), ())
    return [level for level in _EFFORTS if level in (profile.get("reasoning_effort_levels") or known)]


def effort_options(provider: str, model_id: str, profile: Mapping[str, Any], effort: str) -> dict[str, Any]:
    """The constructor's options for the model's nearest level. One with no levels would answer 400."""
    levels = effort_levels(provider, model_id, profile)
    if not levels:
        return {}
    wanted = _EFFORTS.index(effort)
    level = min(reversed(levels), key=lambda each: abs(_EFFORTS.index(each) - wanted))
    if provider == "openrouter":
        return {"reasoning": {"effort": level}}
    return {"reasoning" if provider == "ollama" else "reasoning_effort": level}
