"""Whether each provider in use has a key. No key is sent anywhere, or shown."""

from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

from b4run.api.agent import Agent
from b4run.contract.hints import install_command, lacks_packages
from b4run.contract.providers import (
    PROVIDERS,
    Provider,
    fallback_provider,
    provider_of_instance,
    resolve_model,
)
from b4run.errors import B4Error

from . import Check, Finding, ProbeInput, gather

_FINDS_CREDENTIALS = ("bedrock", "google_vertexai")


def check_keys(subject: ProbeInput) -> Check:
    findings = (_finding(provider, options) for provider, options in _uses(subject))
    return gather("keys", findings, "The app names no model provider.")


def _uses(subject: ProbeInput) -> Iterator[tuple[Provider, Mapping[str, Any]]]:
    """Only the loaded app knows a model that comes from a variable, or a key in `model_options`."""
    unseen = set(subject.providers)
    for route in subject.spec.routes if subject.spec else ():
        if isinstance(route.entry, Agent):
            for provider, options in _models(route.entry):
                if provider:
                    unseen.discard(provider.id)
                    yield provider, options
    for id in sorted(unseen):
        yield PROVIDERS[id], {}


def _models(agent: Agent) -> Iterator[tuple[Provider | None, Mapping[str, Any]]]:
    own = resolve_model(agent.model, agent.provider)[0] if isinstance(agent.model, str) else None
    for index, model in enumerate((agent.model, *(agent.fallback or ()))):
        if isinstance(model, str):
            provider = fallback_provider(model, agent.model, agent.provider) if index else own
            yield provider, (agent.model_options or {}) if provider is own else {}
        else:  # an instance has read its key and address already, and holds them under its options' names
            instance = getattr(model, "bound", model)
            yield provider_of_instance(instance), getattr(instance, "__dict__", {})


def _finding(provider: Provider, options: Mapping[str, Any]) -> Finding:
    from b4run.models.providers import check_key

    if not (is_installed := find_spec(provider.module)) and not lacks_packages():
        command = install_command(provider.package + provider.versions)
        return "failed", f"The {provider.id} provider is not installed. Run: {command}"
    try:
        check_key(provider, options)
    except B4Error as error:
        return "warning", str(error)
    if not is_installed:
        return "skipped", f"The {provider.id} provider needs the missing packages."
    if provider.id in _FINDS_CREDENTIALS:
        return "passed", f"{provider.id} finds its credentials at the first call. They were not tried."
    return "passed", f"{provider.id} {'has a key' if provider.key_variables else 'needs no key'}."
