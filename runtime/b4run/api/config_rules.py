"""The rules over `Config`. Its types give the keys and their shapes, and this adds what types cannot say.

The compiler passes the options that it folded, with `UNKNOWN` for the rest. Start-up passes them all.
"""

import ipaddress
import math
import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from ..contract.codes import Code
from ..contract.rules import WRITE_PROVIDER, check_model, check_model_id
from ..contract.shapes import (
    ANYTHING,
    FUNCTION,
    MODEL,
    NAMES,
    TEXT,
    UNKNOWN,
    Fault,
    Path,
    Problem,
    label,
    list_of,
    mapping_of,
    optional,
    record,
    satisfying,
    shape_of,
    whole_number,
)
from .auth import Jwt, is_sdk_auth
from .config import (
    Backends,
    Build,
    Config,
    Cors,
    Database,
    GraphStore,
    Limits,
    Permissions,
    Price,
    Server,
    StoreIndex,
    StoreTtl,
    Summarization,
    ToolOutput,
)
from .memory import Consolidate, Distill, Episodes, MemorySettings, Recall, Vector

_SECRET_BYTES = 32  # the least that RFC 7518 allows for HS256
_PUBLIC_KEY_MARKS = ("-----BEGIN ", "---- BEGIN ", "ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-", '"kty"')
_UNSET = "If it comes from an environment variable, set that variable."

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
_ORIGIN = satisfying(
    lambda value: (
        isinstance(value, str) and bool(re.fullmatch(r"(?i)[a-z][a-z0-9+.-]*://[^\s/?#*@]+/?", value))
    ),
    'an origin such as "https://app.example.com", with no path or wildcard',
)
_DURATION = satisfying(
    lambda value: type(value) in (int, float) and 0 < value <= 1e10,  # type: ignore[operator]
    "a number of seconds above zero, and under 300 years",
)
_DOLLARS = satisfying(
    lambda value: type(value) in (int, float) and 0 < value < math.inf,  # type: ignore[operator]
    "a number of US dollars above zero",
)
_MEMORY_STORE = satisfying(
    lambda value: callable(value) or hasattr(value, "commit"), "a MemoryStore, or a function that makes one"
)
_EMBEDDER = satisfying(
    lambda value: hasattr(value, "aembed_query") and not isinstance(value, type),
    "an instance of a LangChain `Embeddings`",
)
_EMBED = satisfying(
    lambda value: (
        bool(re.fullmatch(r"[\w-]+:.+", value))
        if isinstance(value, str)
        else not isinstance(value, type) and (callable(value) or hasattr(value, "aembed_query"))
    ),
    'an id such as "openai:text-embedding-3-small", a function of a list of texts, or an `Embeddings`',
)
_INDEX = shape_of(StoreIndex, embed=_EMBED)
_ITEM_TTL = shape_of(StoreTtl, default_seconds=_DURATION, sweep_interval_seconds=_DURATION)
_CORS = shape_of(
    Cors, origins=lambda value, path: iter(()) if value == "*" else list_of(_ORIGIN)(value, path)
)


def _cors_faults(value: object, path: Path) -> Iterator[Fault]:
    yield from _CORS(value, path)
    if isinstance(value, Mapping):
        if "origins" not in value:
            yield path, f"{label(path)} has no `origins`", "List the origins that may call the server."
        elif value["origins"] == "*" and value.get("credentials") is True:
            hint = "Browsers refuse that. List the origins."
            yield (*path, "credentials"), "credentials cannot be allowed for every origin", hint


def _index_faults(value: object, path: Path) -> Iterator[Fault]:
    yield from _INDEX(value, path)
    for name in ("dims", "embed"):
        if isinstance(value, Mapping) and name not in value:
            yield path, f"{label(path)} has no `{name}`", "Give the model as `embed`, and its size as `dims`."


def _price_faults(value: object, path: Path) -> Iterator[Fault]:
    yield from shape_of(Price)(value, path)
    for name in ("input", "output"):
        if isinstance(value, Mapping) and name not in value:
            hint = "Give `input` and `output`, each in US dollars for a million tokens."
            yield path, f"{label(path)} has no `{name}`", hint


def _webhook_faults(value: object, path: Path) -> Iterator[Fault]:
    if value not in ([], (), False, {}):
        from ..contract.webhooks import webhook_faults

        yield from webhook_faults(value, path)


_CONFIG = shape_of(
    Config,
    build=shape_of(Build, targets=list_of(TEXT)),
    server=shape_of(Server, cors=_cors_faults, thread_ttl_seconds=_THREAD_TTL),
    limits=shape_of(Limits, daily_cost_usd=_DOLLARS, run_cost_usd=_DOLLARS, run_seconds=_DURATION),
    prices=mapping_of(_price_faults),
    webhooks=_webhook_faults,
    permissions=shape_of(Permissions, allow=_RULES, deny=_RULES),
    backends=shape_of(Backends, filesystem=_BACKEND, exec=_BACKEND),
    tool_output=shape_of(ToolOutput, preview_lines=whole_number(0)),
    summarization=shape_of(Summarization, keep_recent_turns=whole_number(0), model=MODEL),
    database=shape_of(Database, schema=_SQL_NAME, table_prefix=_SQL_NAME, lease_seconds=_LEASE),
    store=optional(FUNCTION),
    graph_ids=mapping_of(TEXT),
    graph_store=shape_of(GraphStore, index=_index_faults, ttl=_ITEM_TTL),
    callbacks=optional(list_of(_HANDLER)),
    include=list_of(TEXT),
    data_files=list_of(TEXT),
    # These three have checks of their own.
    auth=ANYTHING,
    sandbox=ANYTHING,
    memory=ANYTHING,
)
_MEMORY = shape_of(
    MemorySettings,
    store=_MEMORY_STORE,
    index_max_entries=whole_number(0),
    recall=shape_of(Recall, recency_half_life_seconds=_DURATION),
    vector=shape_of(Vector, embedder=_EMBEDDER),
    episodes=shape_of(Episodes, ttl_seconds=_DURATION),
    distill=shape_of(Distill, model=MODEL, consolidate=shape_of(Consolidate, ttl_seconds=_DURATION)),
)


def check_config(options: Mapping[str, object]) -> list[Problem]:
    problems = [Problem(Code.CONFIG, *fault) for fault in _CONFIG(options, ())]
    if isinstance(summarization := options.get("summarization"), Mapping):
        problems += check_model_id(summarization, Code.CONFIG, ("summarization", "model"), WRITE_PROVIDER)
    problems += _check_auth(options.get("auth"))
    if (sandbox := options.get("sandbox")) is not None:
        from .sandbox_rules import check_sandbox

        problems += check_sandbox(sandbox, options.get("backends"))
    problems += _check_memory_settings(memory := options.get("memory"))
    if isinstance(memory, Mapping) and isinstance(distill := memory.get("distill"), Mapping):
        problems += check_model(distill, Code.MEMORY_CONFIG, ("memory", "distill"))
    return problems


def _check_memory_settings(settings: object) -> list[Problem]:
    faults = list(optional(_MEMORY)(settings, ("memory",)))
    vector = settings.get("vector") if isinstance(settings, Mapping) else None
    if isinstance(vector, Mapping) and "embedder" not in vector:
        hint = 'Add one, such as `"embedder": OpenAIEmbeddings()`.'
        faults.append((("memory", "vector"), "`memory.vector` has no `embedder`", hint))
    return [Problem(Code.MEMORY_CONFIG, *fault) for fault in faults]


def _check_auth(auth: object) -> list[Problem]:
    """No message quotes a value, since a secret may be in the wrong place.

    The compiler passes a `Jwt` with `UNKNOWN` in the fields that it could not fold.
    """
    if isinstance(auth, Jwt):
        return [Problem(Code.CONFIG, ("auth", *path), why, hint) for path, why, hint in _jwt_faults(auth)]
    if (
        auth is None
        or auth is UNKNOWN
        or is_sdk_auth(auth)
        or (callable(auth) and not isinstance(auth, type))
    ):
        return []
    kind = "class" if isinstance(auth, type) else type(auth).__name__
    hint = (
        "It must be a `Jwt(...)`, a `langgraph_sdk.Auth()`, "
        "or a function of the request that returns a `Principal` or `None`."
    )
    return [Problem(Code.CONFIG, ("auth",), f"`auth` cannot be a {kind}", hint)]


def _jwt_faults(settings: Jwt) -> Iterator[Fault]:
    fields: dict[str, object] = vars(settings)
    for name, value in fields.items():
        if value is UNKNOWN or (value is None and name != "roles_claim"):
            continue
        if not isinstance(value, str):
            yield (name,), f"`auth.{name}` cannot be a {type(value).__name__}", "It must be a string."
        elif not value.strip():
            yield (name,), f"`auth.{name}` is empty", _UNSET

    secret, url = fields["secret"], fields["jwks_url"]
    if secret is None and url is None:
        yield (), "`auth` has neither a `secret` nor a `jwks_url`", f"Give one of them. {_UNSET}"
    elif isinstance(secret, str) and isinstance(url, str):
        yield (), "`auth` has both a `secret` and a `jwks_url`", "Keep the one that your issuer signs with."
    if isinstance(secret, str) and any(mark in secret for mark in _PUBLIC_KEY_MARKS):
        hint = "Anyone who has a public key could sign tokens with it. Give the issuer's `jwks_url` instead."
        yield ("secret",), "`auth.secret` is a public or private key, not a shared secret", hint
    elif url is None and isinstance(secret, str) and secret.strip() and len(secret.encode()) < _SECRET_BYTES:
        hint = "It could be guessed from any one token. Make a longer one with `openssl rand -hex 32`."
        yield ("secret",), f"`auth.secret` is shorter than {_SECRET_BYTES} bytes", hint
    if isinstance(url, str) and url.strip() and not _is_safe_url(url):
        hint = "Whoever can change the keys on their way can sign in as anyone. Only loopback may use `http`."
        yield ("jwks_url",), "`auth.jwks_url` must be an `https://` URL", hint
    if isinstance(url, str) or (url is UNKNOWN and secret is None):
        for name in ("issuer", "audience"):
            if fields[name] is None:
                hint = "Without it, a token that the same keys signed for another service would be accepted."
                yield ("jwks_url",), f"`auth.jwks_url` needs `{name}`", hint


def _is_safe_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or any(character.isspace() for character in url):
            return False
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname).is_loopback
    except ValueError:
        return False
    return parts.scheme == "https"
