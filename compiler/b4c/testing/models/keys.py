"""Keys: stand-ins, so that a model can be made without one, and real ones, so that they are hidden."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import SecretStr

from b4run.contract.codes import Code
from b4run.contract.providers import PROVIDERS, provider_of_instance
from b4run.errors import B4Error, keep_secret
from b4run.models import clouds

from . import current

PLACEHOLDER = "b4c-replay-has-no-key"

# With these, no SDK looks for credentials, which can mean a call to a metadata or sign-in service.
_CLOUD_PLACEHOLDERS: Mapping[str, Mapping[str, str]] = {
    "azure_openai": {"azure_endpoint": PLACEHOLDER},
    "bedrock": dict.fromkeys(("region_name", "aws_access_key_id", "aws_secret_access_key"), PLACEHOLDER),
    "google_vertexai": {"project": PLACEHOLDER},
}


@contextmanager
def placeholder_keys() -> Iterator[None]:
    needed = [each.key_variables for each in PROVIDERS.values() if each.key_variables]
    before = {
        names[0]: os.environ.get(names[0])
        for names in needed
        if not any(os.environ.get(name, "").strip() for name in names)
    }
    os.environ.update(dict.fromkeys(before, PLACEHOLDER))
    try:
        yield
    finally:
        for name, value in before.items():
            if os.environ.get(name) != PLACEHOLDER:
                continue
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def check_location(provider_id: str, options: Mapping[str, Any]) -> None:
    if not current.replaying():
        clouds.check_location(provider_id, options)


def cloud_defaults(provider_id: str, options: Mapping[str, Any]) -> dict[str, Any]:
    placeholders = _CLOUD_PLACEHOLDERS.get(provider_id, {}) if current.replaying() else {}
    real = clouds.cloud_defaults(provider_id, options)
    if os.environ.get("AZURE_OPENAI_ENDPOINT") and provider_id == "azure_openai":
        return real
    return {**placeholders, **real}


def check_real_keys(model: object) -> None:
    """Before a live call. A key given in code is in no variable, so `redact` learns of it here."""
    secrets = [each.get_secret_value() for each in vars(model).values() if isinstance(each, SecretStr)]
    provider = provider_of_instance(model)
    if secrets and set(secrets) == {PLACEHOLDER} and not (provider and provider.id == "bedrock"):
        names = " or ".join(provider.key_variables if provider else ()) or "The API key"
        message = f"{names} was not set when the app was loaded. Live and record modes need it."
        raise B4Error(message, Code.API_KEY)
    placeheld = _CLOUD_PLACEHOLDERS.get(provider.id, ()) if provider else ()
    if any(getattr(model, name, None) in (PLACEHOLDER, SecretStr(PLACEHOLDER)) for name in placeheld):
        message = "The model was made for replay, with no credentials. Load the app in live or record mode."
        raise B4Error(message, Code.API_KEY)
    if isinstance(token := getattr(getattr(model, "credentials", None), "token", None), str):
        secrets.append(token)  # Google's credentials hold theirs as plain text
    for secret in secrets:
        keep_secret(secret)
