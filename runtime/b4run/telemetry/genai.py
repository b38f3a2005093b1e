"""What LangChain reports of a model call, in the attributes of OpenTelemetry's GenAI conventions."""

import os
from collections.abc import Mapping
from typing import Any

# By LangChain's `ls_provider`. Any other is spelled alike, or has no name in the conventions.
_PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "anthropic-bedrock": "aws.bedrock",
    "anthropic-mantle": "aws.bedrock",
    "openai-mantle": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")


def request_attributes(about: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`about` is the call's metadata, and `options` are those that the model was made with."""
    provider = about.get("ls_provider") or "unknown"
    if provider == "google_genai" and _uses_vertex(options):
        provider = "google_vertexai"
    return _known(
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": about.get("ls_model_name") or "unknown",
            "gen_ai.request.temperature": about.get("ls_temperature"),
            "gen_ai.request.max_tokens": about.get("ls_max_tokens"),
        }
    )


def response_attributes(message: object) -> dict[str, Any]:
    about = getattr(message, "response_metadata", None) or {}
    usage = getattr(message, "usage_metadata", None) or {}
    read, written = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    reason = next(filter(None, map(about.get, _FINISH_KEYS)), None)
    return _known(
        {
            "gen_ai.response.id": about.get("id"),
            "gen_ai.response.model": about.get("model_name"),
            "gen_ai.response.finish_reasons": [str(reason)] if reason else None,
            "gen_ai.usage.input_tokens": usage.get("input_tokens"),
            "gen_ai.usage.output_tokens": usage.get("output_tokens"),
            "gen_ai.usage.cache_read.input_tokens": read.get("cache_read"),
            "gen_ai.usage.cache_creation.input_tokens": read.get("cache_creation"),
            "gen_ai.usage.reasoning.output_tokens": written.get("reasoning"),
        }
    )


def _uses_vertex(options: Mapping[str, Any]) -> bool:
    """One class serves both of Google's APIs, and chooses between them in this order."""
    if options.get("vertexai") is not None:
        return bool(options["vertexai"])
    setting = os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "").lower()
    if setting in ("true", "1", "yes", "false", "0", "no"):
        return setting in ("true", "1", "yes")
    return bool(options.get("credentials") or options.get("project"))


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
