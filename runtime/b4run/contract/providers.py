"""The model providers, how a model's name selects one, and the model ids that each is known to have."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_OTHER_CREDENTIALS = {
    "anthropic": ("ANTHROPIC_AUTH_TOKEN",),
    "azure_openai": ("AZURE_OPENAI_AD_TOKEN", "AZURE_FEDERATED_TOKEN_FILE"),
    "google": ("GOOGLE_GENAI_USE_VERTEXAI",),
}


class Provider(NamedTuple):
    id: str
    module: str
    model_class: str
    versions: str
    key_variables: tuple[str, ...]  # any one is enough; none if it is local, or its SDK finds credentials
    families: str | None = None  # matches the start of the model ids that imply this provider

    @property
    def package(self) -> str:
        return self.module.replace("_", "-")

    def lacks_key(self, environment: Mapping[str, str]) -> bool:
        variables = (*self.key_variables, *_OTHER_CREDENTIALS.get(self.id, ()))
        return bool(variables) and not any(environment.get(name, "").strip() for name in variables)


# Where two share a package, the later one is the usual one.
PROVIDERS = {
    provider.id: provider
    for provider in (
        Provider(
            "azure_openai", "langchain_openai", "AzureChatOpenAI", ">=1.8.8,<2", ("AZURE_OPENAI_API_KEY",)
        ),
        Provider("bedrock", "langchain_aws", "ChatBedrockConverse", ">=1.10.6,<2", ()),
        # `ChatVertexAI` is deprecated in favour of this class, which serves both of Google's APIs.
        Provider("google_vertexai", "langchain_google_genai", "ChatGoogleGenerativeAI", ">=4.6,<5", ()),
        Provider(
            "openai",
            "langchain_openai",
            "ChatOpenAI",
            ">=1.8.8,<2",
            ("OPENAI_API_KEY",),
            r"gpt-(?!oss)|chatgpt-|codex-|o\d+(-|$)|ft:(gpt-|o\d)",
        ),
        Provider(
            "anthropic", "langchain_anthropic", "ChatAnthropic", ">=1.9,<2", ("ANTHROPIC_API_KEY",), "claude-"
        ),
        Provider(
            "google",
            "langchain_google_genai",
            "ChatGoogleGenerativeAI",
            ">=4.6,<5",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
            "gemini-",
        ),
        Provider(
            "mistral",
            "langchain_mistralai",
            "ChatMistralAI",
            ">=1.2,<2",
            ("MISTRAL_API_KEY",),
            "(open-)?(mistral|mixtral|ministral|magistral|codestral|devstral|pixtral)-",
        ),
        Provider("groq", "langchain_groq", "ChatGroq", ">=1.2.1,<2", ("GROQ_API_KEY",)),
        Provider("ollama", "langchain_ollama", "ChatOllama", ">=1.2,<2", ()),
        Provider("xai", "langchain_xai", "ChatXAI", ">=1.4.1,<2", ("XAI_API_KEY",), "grok-"),
        Provider(
            "openrouter", "langchain_openrouter", "ChatOpenRouter", ">=0.2.9,<1", ("OPENROUTER_API_KEY",)
        ),
    )
}

# LangChain's `init_chat_model` spells some of them differently, and people paste from its docs.
LANGCHAIN_IDS = {"bedrock_converse": "bedrock", "google_genai": "google", "mistralai": "mistral"}


def provider_named(name: str) -> Provider | None:
    name = name.lower()
    return PROVIDERS.get(LANGCHAIN_IDS.get(name, name))


def is_openai_model(model_id: str) -> bool:
    return bool(re.match(PROVIDERS["openai"].families or "", model_id, re.IGNORECASE))


def provider_of_class(lineage: Iterable[str], uses_vertex: bool = False) -> Provider | None:
    """From the dotted names of a chat model's class and its bases, nearest first."""
    for name in lineage:
        sharing = [each for each in PROVIDERS.values() if each.module == name.partition(".")[0]]
        if sharing:
            exact = [each for each in sharing if name.endswith(f".{each.model_class}")]
            found = (exact or sharing)[-1]
            return PROVIDERS["google_vertexai"] if found.id == "google" and uses_vertex else found
    return None


def provider_of_instance(model: object) -> Provider | None:
    lineage = (f"{cls.__module__}.{cls.__name__}" for cls in type(model).__mro__)
    return provider_of_class(lineage, bool(getattr(model, "_use_vertexai", False)))


def resolve_model(model: str, provider: str | None = None) -> tuple[Provider | None, str]:
    """The provider, if it can be told, and the model id to send to it.

    An explicit `provider` wins, then a `provider:` prefix, then the model's family. A colon can also
    belong to the id itself, as in Ollama's `mistral:7b`.
    """
    prefix, colon, rest = model.partition(":")
    prefixed = provider_named(prefix) if colon else None
    if provider is not None:
        explicit = provider_named(provider)
        return explicit, rest if prefixed and prefixed is explicit else model
    if prefixed:
        return prefixed, rest
    inferred = (p for p in PROVIDERS.values() if p.families and re.match(p.families, model, re.IGNORECASE))
    return next(inferred, None), model


def fallback_provider(fallback: str, model: object, provider: str | None) -> Provider | None:
    """A fallback with no `provider:` prefix goes to the agent's `provider`, or to the one it implies.

    One that implies none goes to that of the agent's `model`.
    """
    prefix, colon, _ = fallback.partition(":")
    named = (colon and provider_named(prefix)) or resolve_model(fallback, provider)[0]
    return named or (resolve_model(model, provider)[0] if isinstance(model, str) else None)


# For catching typos. The lists only advise: any id is sent as written.
_KNOWN_IDS = {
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
    return _KNOWN_IDS.get(provider, "").split()


def looks_unknown(provider: str, model: str) -> bool:
    """Never true for a provider that hosts other makers' models, or for a fine-tune."""
    known = known_ids(provider)
    return bool(known) and not model.startswith("ft:") and re.sub(_SNAPSHOT, "", model) not in known
