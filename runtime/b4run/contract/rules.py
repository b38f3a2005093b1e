"""Every rule over `Agent` and `Config` values.

The compiler passes the options that it folded, with `UNKNOWN` for the rest. Start-up passes them all.
"""

import re
from collections.abc import Iterator, Mapping

from ..api.config_rules import check_auth
from ..api.sandbox_rules import check_sandbox
from .codes import Code
from .cors import cors_faults
from .delegation import delegation_faults
from .hints import closest, suggest
from .memory import check_memory_settings
from .model_ids import known_ids, looks_unknown
from .providers import PROVIDERS, fallback_provider, provider_named, resolve_model
from .scope import check_scope_shape
from .shapes import (
    ANYTHING,
    FLAG,
    FUNCTION,
    MAPPING,
    MODEL,
    NAMES,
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

_WRITE_PROVIDER = 'Write `"provider:model"`, with'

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

_ABSOLUTE = satisfying(
    lambda value: isinstance(value, str) and value.startswith("/"),
    "an absolute path: these rules apply only outside the workspace",
)
_RULES = record(
    **dict.fromkeys(("bash", "tool", "subagent", "memory"), NAMES),
    **dict.fromkeys(("readFile", "writeFile", "listDir"), list_of(_ABSOLUTE)),
)
_BACKEND = satisfying(
    lambda value: not isinstance(value, type | str | bytes | int | float | list | tuple | dict | None),
    "an instance of a backend",
)
_HANDLER = satisfying(
    lambda value: hasattr(value, "on_chain_start") and not isinstance(value, type),
    "an instance of a LangChain callback handler",
)
_SQL_NAME = satisfying(
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"[a-z_][a-z0-9_]{0,31}", value)),
    "up to 32 lower-case letters, digits and `_`, with no digit first",
)
_LEASE = satisfying(
    lambda value: isinstance(value, int | float) and 1 <= value <= 3600, "from 1 to 3600 seconds"
)
_THREAD_TTL = satisfying(
    lambda value: isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= 1e10,
    "a number of seconds above zero and up to 1e10, or `None` to keep threads",
)
_CONFIG = record(
    env=optional(TEXT),
    permissions=optional(
        record(mode=one_of("interactive", "non-interactive", "bypass"), allow=_RULES, deny=_RULES)
    ),
    auth=ANYTHING,  # it has rules of its own
    workspace=optional(record(shared=FLAG)),
    backends=optional(record(filesystem=_BACKEND, exec=_BACKEND)),
    sandbox=ANYTHING,  # it has rules and a code of its own
    tool_output=optional(
        record(
            offload_threshold_chars=whole_number(1),
            preview_lines=whole_number(0),
            max_bytes=whole_number(1),
            ttl_seconds=SECONDS,
            gc_throttle_seconds=SECONDS,
            no_offload_tools=NAMES,
        )
    ),
    summarization=optional(
        record(
            enabled=FLAG,
            max_tokens=whole_number(1),
            keep_recent_turns=whole_number(0),
            model=MODEL,
            token_counter=FUNCTION,
            summarize=FUNCTION,
        )
    ),
    build=optional(record(targets=list_of(TEXT))),
    server=optional(
        record(
            max_body_bytes=whole_number(1),
            heartbeat_seconds=SECONDS,
            cors=cors_faults,
            thread_ttl_seconds=optional(_THREAD_TTL),
        )
    ),
    background=optional(
        record(concurrency=whole_number(1), max_pending=whole_number(1), max_attempts=whole_number(1))
    ),
    database=optional(
        record(schema=_SQL_NAME, table_prefix=_SQL_NAME, pool_size=whole_number(1), lease_seconds=_LEASE)
    ),
    memory=ANYTHING,  # it has rules and a code of its own
    store=optional(FUNCTION),
    telemetry=optional(FLAG),
    callbacks=optional(list_of(_HANDLER)),
    app_dir=optional(TEXT),
    tools_dir=optional(TEXT),
    include=optional(list_of(TEXT)),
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
        *_check_model(options, Code.AGENT_OPTION, ()),
        *_check_fallbacks(options),
    ]


def check_thread_access(options: Mapping[str, object]) -> list[Problem]:
    faults = list(_THREAD_ACCESS(options, ()))
    if "fallback" not in options:
        faults.append(
            ((), "the policy has no `fallback`", "Add one: it judges each action that has no rule.")
        )
    return [Problem(Code.THREAD_POLICY_LOAD, *fault) for fault in faults]


def check_config(options: Mapping[str, object]) -> list[Problem]:
    problems = [Problem(Code.CONFIG, *fault) for fault in _CONFIG(options, ())]
    if isinstance(summarization := options.get("summarization"), Mapping):
        problems += _check_model_id(summarization, Code.CONFIG, ("summarization", "model"), _WRITE_PROVIDER)
    problems += check_auth(options.get("auth"))
    problems += check_sandbox(options.get("sandbox"), options.get("backends"))
    problems += check_memory_settings(memory := options.get("memory"))
    if isinstance(memory, Mapping) and isinstance(distill := memory.get("distill"), Mapping):
        problems += _check_model(distill, Code.MEMORY_CONFIG, ("memory", "distill"))
    return problems


def _check_model(options: Mapping[str, object], code: Code, at: Path) -> Iterator[Problem]:
    named = options.get("provider")
    if isinstance(named, str) and not provider_named(named):
        yield Problem(code, (*at, "provider"), f"there is no provider {named!r}", suggest(named, PROVIDERS))
    else:
        yield from _check_model_id(options, code, (*at, "model"), "Add `provider=`,")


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
        yield from _check_model_id(alone, Code.AGENT_OPTION, ("fallback", str(index)), _WRITE_PROVIDER)


def _check_model_id(options: Mapping[str, object], code: Code, path: Path, remedy: str) -> Iterator[Problem]:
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
