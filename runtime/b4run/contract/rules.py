"""The rules over `Agent` and `ThreadAccess` values, and over the models that options name.

The compiler passes the options that it folded, with `UNKNOWN` for the rest. Start-up passes them all.
"""

from collections.abc import Iterator, Mapping

from .codes import Code
from .delegation import delegation_faults
from .hints import closest, suggest
from .providers import PROVIDERS, fallback_provider, known_ids, looks_unknown, provider_named, resolve_model
from .scope import check_scope_shape
from .shapes import (
    ANYTHING,
    FUNCTION,
    MAPPING,
    MODEL,
    SECONDS,
    TEXT,
    UNKNOWN,
    Path,
    Problem,
    list_of,
    one_of,
    optional,
    record,
    satisfying,
    whole_number,
)

WRITE_PROVIDER = 'Write `"provider:model"`, with'

_AGENT = record(
    model=MODEL,
    system_prompt=satisfying(
        lambda value: isinstance(value, str) or callable(value), "a string, or a function of the context"
    ),
    provider=optional(TEXT),
    description=optional(TEXT),
    reasoning=optional(record(effort=one_of("none", "minimal", "low", "medium", "high", "xhigh"))),
    retry=optional(record(max_attempts=whole_number(1), base_delay_seconds=SECONDS)),
    fallback=optional(list_of(MODEL)),
    # These three have rules and codes of their own.
    tools=ANYTHING,
    subagents=ANYTHING,
    delegation=ANYTHING,
    agent_middleware=optional(list_of(ANYTHING)),
    recursion_limit=optional(whole_number(1)),
    model_options=optional(MAPPING),
    response_format=optional(
        satisfying(
            lambda value: isinstance(value, type) and hasattr(value, "model_json_schema"),
            "a pydantic model class",
        )
    ),
)

_THREAD_ACCESS = record(
    fallback=FUNCTION, **dict.fromkeys(("create", "read", "update", "delete"), optional(FUNCTION))
)


def check_agent(options: Mapping[str, object]) -> list[Problem]:
    problems = [Problem(Code.AGENT_OPTION, *fault) for fault in _AGENT(options, ())]
    if "model" not in options:
        problems.append(
            Problem(Code.AGENT_OPTION, (), "the agent has no `model`", 'Add `model="gpt-5-mini"`.')
        )
    faults = delegation_faults(options.get("subagents"), options.get("delegation"))
    problems += (Problem(Code.SUBAGENTS, *fault) for fault in faults)
    return [
        *problems,
        *check_scope_shape(options.get("tools")),
        *check_model(options, Code.AGENT_OPTION, ()),
        *_check_fallbacks(options),
    ]


def check_thread_access(options: Mapping[str, object]) -> list[Problem]:
    faults = list(_THREAD_ACCESS(options, ()))
    if "fallback" not in options:
        faults.append(
            ((), "the policy has no `fallback`", "Add one: it judges each action that has no rule.")
        )
    return [Problem(Code.THREAD_POLICY_LOAD, *fault) for fault in faults]


def check_model(options: Mapping[str, object], code: Code, at: Path) -> Iterator[Problem]:
    named = options.get("provider")
    if isinstance(named, str) and not provider_named(named):
        yield Problem(code, (*at, "provider"), f"there is no provider {named!r}", suggest(named, PROVIDERS))
    else:
        yield from check_model_id(options, code, (*at, "model"), "Add `provider=`,")


def _check_fallbacks(options: Mapping[str, object]) -> Iterator[Problem]:
    model, named, fallbacks = (options.get(key) for key in ("model", "provider", "fallback"))
    named_id = named if isinstance(named, str) else None
    own = resolve_model(model, named_id)[0] if isinstance(model, str) else None
    is_hidden = model is UNKNOWN or named is UNKNOWN
    for index, fallback in enumerate(fallbacks if isinstance(fallbacks, list | tuple) else ()):
        if not isinstance(fallback, str):
            continue
        provider = fallback_provider(fallback, model, named_id)
        if is_hidden and not resolve_model(fallback)[0]:
            continue  # it goes to the agent's provider, which start-up will know
        # The agent's `model_options`, and so its gateway, serve the fallbacks of the same provider.
        shared = options.get("model_options") if is_hidden or provider is own else None
        alone = {"model": fallback, "provider": provider and provider.id, "model_options": shared}
        yield from check_model_id(alone, Code.AGENT_OPTION, ("fallback", str(index)), WRITE_PROVIDER)


def check_model_id(options: Mapping[str, object], code: Code, path: Path, remedy: str) -> Iterator[Problem]:
    model, named = options.get("model"), options.get("provider")
    if not (isinstance(model, str) and model.strip() and isinstance(named, str | None)):
        return
    provider, model_id = resolve_model(model, named)
    if provider is None:
        typo = closest(model.partition(":")[0], PROVIDERS) if ":" in model else None
        hint = (
            f'Did you mean `"{typo}:{model.partition(":")[2]}"`?'
            if typo
            else f"{remedy} one of: {', '.join(sorted(PROVIDERS))}."
        )
        yield Problem(code, path, f"cannot tell which provider serves {model!r}", hint)
    elif not model_id.strip():
        hint = "Put the model's id after the colon."
        yield Problem(code, path, f"{model!r} names a provider but no model", hint)
    elif looks_unknown(provider.id, model_id) and not _uses_gateway(options.get("model_options")):
        hint = suggest(model_id, known_ids(provider.id), "If the provider accepts it, ignore this warning.")
        yield Problem(Code.UNKNOWN_MODEL, path, f"{model_id!r} is not a known {provider.id} model", hint)


def _uses_gateway(model_options: object) -> bool:
    return model_options is UNKNOWN or (isinstance(model_options, Mapping) and "base_url" in model_options)
