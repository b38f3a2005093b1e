"""Azure OpenAI, Bedrock and Vertex AI, which need an endpoint, a region or a project beside a credential."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import SecretStr

from ..contract.codes import Code
from ..errors import B4Error

_AZURE_API_VERSION = "2025-04-01-preview"  # a dated version that has the Responses API
_BEDROCK_CONNECTIONS = 100  # botocore keeps 10, and logs a warning for each one past that


def cloud_defaults(provider_id: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that depend on the environment, or on the app's options."""
    if provider_id == "azure_openai":
        return {
            "api_version": _variable("OPENAI_API_VERSION") or _AZURE_API_VERSION,
            # Left out, these two would be read from OpenAI's variables, and its key would go to Azure.
            "api_key": _variable("AZURE_OPENAI_API_KEY"),
            "base_url": None,
            **({"azure_endpoint": None} if _has_base_url(options) else {}),
        }
    if provider_id == "bedrock":
        from botocore.config import Config  # type: ignore[import-untyped]

        pool = {"config": Config(max_pool_connections=_BEDROCK_CONNECTIONS)}
        # LangChain lays `timeout` over `config`, where the app may have set its own.
        return {"timeout": None} if options.get("config") else pool
    if provider_id == "google_vertexai" and _gemini_key() and not _given_key(options):
        # With no project and no location, the SDK would sign in with that key, which is another account's.
        return {"location": _variable("GOOGLE_CLOUD_LOCATION") or "global"}
    return {}


def check_location(provider_id: str, options: Mapping[str, Any]) -> None:
    """Whether the provider's address is known. It reads variables and files, and calls no service."""
    if provider_id == "azure_openai":
        if not (
            options.get("azure_endpoint") or _has_base_url(options) or _variable("AZURE_OPENAI_ENDPOINT")
        ):
            raise B4Error(
                "AZURE_OPENAI_ENDPOINT is not set. The azure_openai provider needs the address of your "
                "resource there, or as `azure_endpoint` in `model_options`.",
                Code.API_KEY,
            )
    elif provider_id == "bedrock" and not (options.get("client") or _aws_region(options)):
        raise B4Error(
            "AWS_REGION is not set. The bedrock provider needs a region there, in your AWS profile, "
            "or as `region_name` in `model_options`.",
            Code.API_KEY,
        )
    elif provider_id == "google_vertexai" and len({_given_key(options), _gemini_key()} - {None}) > 1:
        raise B4Error(
            "The google_vertexai provider cannot use the `api_key` in `model_options`, because Google's SDK "
            "prefers the other key in GOOGLE_API_KEY or GEMINI_API_KEY. Unset that variable.",
            Code.API_KEY,
        )


def explain_failure(provider_id: str, error: Exception) -> B4Error | None:
    """For a client that could not be made. Only then has Google's SDK looked for a project."""
    if provider_id == "google_vertexai" and (
        type(error).__name__ == "DefaultCredentialsError" or "Could not resolve project" in str(error)
    ):
        return B4Error(
            "The google_vertexai provider needs a project and credentials. Set GOOGLE_CLOUD_PROJECT, and "
            f"GOOGLE_APPLICATION_CREDENTIALS if this machine has no default credentials. {error}",
            Code.API_KEY,
        )
    return None


def _aws_region(options: Mapping[str, Any]) -> str | None:
    from botocore.exceptions import BotoCoreError  # type: ignore[import-untyped]
    from botocore.session import Session  # type: ignore[import-untyped]

    given = options.get("region_name") or getattr(options.get("config"), "region_name", None)
    try:
        session = Session(profile=options.get("credentials_profile_name"))
        return given or _variable("AWS_REGION") or session.get_config_variable("region")
    except BotoCoreError as error:  # such as a profile that is not there
        raise B4Error(f"The bedrock provider cannot read AWS's settings: {error}", Code.API_KEY) from None


def _gemini_key() -> str | None:
    return os.environ.get("GOOGLE_API_KEY") or os.environ.get("GEMINI_API_KEY") or None


def _given_key(options: Mapping[str, Any]) -> str | None:
    key = options.get("api_key") or options.get("google_api_key")
    return key.get_secret_value() if isinstance(key, SecretStr) else key or None


def _has_base_url(options: Mapping[str, Any]) -> bool:
    return bool(options.get("base_url") or options.get("openai_api_base"))


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
