"""Every rule over `Agent` and `Config` values.

The compiler passes the options that it folded, with `UNKNOWN` for the rest. Start-up passes them all.
"""

from collections.abc import Iterator, Mapping

from .codes import Code
from .hints import closest, suggest
from .model_ids import known_ids, looks_unknown
from .providers import PROVIDERS, provider_named, resolve_model
from .shapes import (
    MAPPING,
    SECONDS,
    TEXT,
    UNKNOWN,
    Problem,
    list_of,
    one_of,
    optional,
    record,
    satisfying,
    whole_number,
)

_AGENT = record(
    model=satisfying(
        lambda value: bool(value.strip()) if isinstance(value, str) else hasattr(value, "bind_tools"),
        'a model id such as "gpt-5-mini", or a LangChain chat model',
    ),
    system_prompt=satisfying(
        lambda value: isinstance(value, str) or callable(value), "a string, or a function of the context"
    ),
    provider=optional(TEXT),
    description=optional(TEXT),
    reasoning=optional(record(effort=one_of("none", "minimal", "low", "medium", "high", "xhigh"))),
    retry=optional(record(max_attempts=whole_number(1), base_delay_seconds=SECONDS)),
    recursion_limit=optional(whole_number(1)),
    model_options=optional(MAPPING),
    response_format=optional(
        satisfying(
            lambda value: isinstance(value, type) and hasattr(value, "model_json_schema"),
            "a pydantic model class",
        )
    ),
)

_CONFIG = record(
    env=optional(TEXT),
    build=optional(record(targets=list_of(TEXT))),
    server=optional(record(max_body_bytes=whole_number(1), heartbeat_seconds=SECONDS)),
)


def check_agent(options: Mapping[str, object]) -> list[Problem]:
    problems = [Problem(Code.AGENT_OPTION, *fault) for fault in _AGENT(options, ())]
    if "model" not in options:
        problems.append(
            Problem(Code.AGENT_OPTION, (), "the agent has no `model`", 'Add `model="gpt-5-mini"`.')
        )
    return [*problems, *_check_model(options)]


def check_config(options: Mapping[str, object]) -> list[Problem]:
    return [Problem(Code.CONFIG, *fault) for fault in _CONFIG(options, ())]


def _check_model(options: Mapping[str, object]) -> Iterator[Problem]:
    model, named = options.get("model"), options.get("provider")
    if isinstance(named, str) and not provider_named(named):
        yield Problem(
            Code.AGENT_OPTION, ("provider",), f"there is no provider {named!r}", suggest(named, PROVIDERS)
        )
        return
    if not (isinstance(model, str) and model.strip() and isinstance(named, str | None)):
        return
    provider, model_id = resolve_model(model, named)
    if provider is None:
        typo = closest(model.partition(":")[0], PROVIDERS) if ":" in model else None
        hint = (
            f'Did you mean `"{typo}:{model.partition(":")[2]}"`?'
            if typo
            else f"Add `provider=`, one of: {', '.join(PROVIDERS)}."
        )
        yield Problem(Code.AGENT_OPTION, ("model",), f"cannot tell which provider serves {model!r}", hint)
    elif not model_id.strip():
        hint = "Put the model's id after the colon."
        yield Problem(Code.AGENT_OPTION, ("model",), f"{model!r} names a provider but no model", hint)
    elif looks_unknown(provider.id, model_id) and not _uses_gateway(options.get("model_options")):
        hint = suggest(model_id, known_ids(provider.id), "If the provider accepts it, ignore this warning.")
        yield Problem(
            Code.UNKNOWN_MODEL, ("model",), f"{model_id!r} is not a known {provider.id} model", hint
        )


def _uses_gateway(model_options: object) -> bool:
    return model_options is UNKNOWN or (isinstance(model_options, Mapping) and "base_url" in model_options)
