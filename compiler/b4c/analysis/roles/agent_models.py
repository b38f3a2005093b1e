"""An agent's model and its fallbacks: their options, and what their providers refuse."""

from collections.abc import Iterator, Mapping

from b4c import ir
from b4c.analysis.model_options import misspelt_options
from b4c.analysis.values import Called, External, Value
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code
from b4run.contract.provider_limits import ARGUMENT_NAMES, certain_tool_limit
from b4run.contract.providers import PROVIDERS, fallback_provider, provider_of_class, resolve_model
from b4run.contract.shapes import UNKNOWN

_ANY_API = {"use_responses_api": UNKNOWN}  # stands for options that are out of sight


def check_model_options(
    call: Called, options: Mapping[str, object], provider: str | None
) -> Iterator[Diagnostic]:
    given = options.get("model_options")
    if provider and isinstance(given, dict):
        for key, meant in misspelt_options(provider, given):
            message = f"`{PROVIDERS[provider].model_class}` has no option `{key}`"
            anchor = (*call.place.anchor, "model_options", key)
            hint = f"Did you mean `{meant}`?"
            yield Diagnostic(Code.MODEL_OPTION, message, call.place.module.file, hint, anchor)


def model_limits(call: Called, options: Mapping[str, object], own: str | None) -> Iterator[ir.ModelLimits]:
    """`own` is the provider of the agent's first model."""
    first, named, fallbacks = options.get("model"), options.get("provider"), call.keywords.get("fallback")
    shared = options.get("model_options") or {}
    models = [call.keywords.get("model"), *(fallbacks if isinstance(fallbacks, list | tuple) else ())]
    for index, model in enumerate(models):
        settings: Mapping[str, object]
        if isinstance(model, str) and isinstance(named, str | None):
            found = fallback_provider(model, first, named) if index else resolve_model(model, named)[0]
            if found is None:
                continue
            provider, id = found.id, resolve_model(model, found.id)[1]
            inherits = own in (None, provider)
            settings = {} if not inherits else shared if isinstance(shared, dict) else _ANY_API
        elif instance := _instance(model):
            provider, id, settings = instance
        else:
            continue
        most = certain_tool_limit(provider, id, settings, bool(options.get("reasoning")))
        if most or provider in ARGUMENT_NAMES:
            by_tool = provider == "groq" and options.get("response_format") is not None
            yield ir.ModelLimits(provider, id, most, index > 0, by_tool)


def _instance(model: Value) -> tuple[str, str, Mapping[str, object]] | None:
    """The provider, id and options of a plain `ChatOpenAI(model=...)` or the like."""
    if isinstance(model, Called) and isinstance(model.function, External) and not model.open:
        provider, id = provider_of_class([model.function.name]), model.keywords.get("model")
        if provider and provider.model_class == model.function.last and isinstance(id, str):
            return provider.id, id, model.keywords
    return None
