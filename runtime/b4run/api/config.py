"""`Config`: the app's settings."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Required, TypedDict

from .auth import Authenticate, Jwt
from .memory import MemorySettings
from .sandbox import SandboxSettings

if TYPE_CHECKING:
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel
    from langgraph_sdk import Auth

    from .backends import ExecBackend, FilesystemBackend
    from .store import Store

CONCURRENT_RUNS = 1000  # unless `limits` says otherwise


class Background(TypedDict, total=False):
    concurrency: int
    max_pending: int
    max_attempts: int


class Build(TypedDict, total=False):
    targets: Sequence[str]


class Cors(TypedDict, total=False):
    origins: Required[Sequence[str] | Literal["*"]]
    credentials: bool
    methods: Sequence[str]
    headers: Sequence[str]
    expose_headers: Sequence[str]
    max_age_seconds: float


class Database(TypedDict, total=False):
    """How the app uses Postgres. Apps that share a database need different schemas or prefixes.

    Attributes:
        schema: Where the tables go. It is created if it is missing. The default is the role's search path.
        table_prefix: Starts each table's name. The default is `b4_`.
        pool_size: The connections in a process's pool, 10 by default. A run holds one only for a statement.
        lease_seconds: How long a dead process's threads stay busy. The default is 20.
    """

    schema: str
    table_prefix: str
    pool_size: int
    lease_seconds: float


class StoreIndex(TypedDict, total=False):
    dims: Required[int]
    embed: Required["str | Embeddings | Callable[..., object]"]  # a function takes a list of texts
    fields: Sequence[str]


class StoreTtl(TypedDict, total=False):
    default_seconds: float
    refresh_on_read: bool
    sweep_interval_seconds: float


class GraphStore(TypedDict, total=False):
    index: StoreIndex
    ttl: StoreTtl


class Server(TypedDict, total=False):
    max_body_bytes: int
    heartbeat_seconds: float
    cors: Cors
    thread_ttl_seconds: float | None
    authenticate_api: bool


class Limits(TypedDict, total=False):
    """Limits on runs. Only `concurrent_runs` has a default.

    Attributes:
        runs_per_minute: How many runs each owner may start in any 60 seconds. More get 429 `rate_limited`.
        daily_cost_usd: What the runs that each owner starts on one UTC day may cost. Past it, new runs get
            429 `budget_exceeded`, and those in flight end with an error.
        run_cost_usd: What one run may cost before it ends with an error.
        run_seconds: How long one run may take before it ends with an error.
        concurrent_runs: How many run at once in a process, 1,000 by default. More get 503 `overloaded`.
    """

    runs_per_minute: int
    daily_cost_usd: float
    run_cost_usd: float
    run_seconds: float
    concurrent_runs: int


class Price(TypedDict, total=False):
    """What a model costs, in US dollars for a million tokens.

    On Azure, give it under the deployment's name, or else the model that the answer names sets the price.

    Attributes:
        input: The price of the prompt's tokens.
        output: The price of the answer's tokens, including reasoning.
        cache_read: The price of tokens that are read from the provider's cache. The default is `input`.
        cache_write: The price of tokens that are written to that cache. The default is `input`.
    """

    input: Required[float]
    output: Required[float]
    cache_read: float
    cache_write: float


class Webhook(TypedDict, total=False):
    """It has a `url`, or else a `url_prefix` under which a LangGraph client may name one for its run."""

    url: str
    url_prefix: str
    secret: Required[str]
    events: Sequence[Literal["run.succeeded", "run.failed", "run.paused"]]


class Permissions(TypedDict, total=False):
    mode: Literal["interactive", "non-interactive", "bypass"]
    allow: Mapping[str, Sequence[str]]
    deny: Mapping[str, Sequence[str]]


class Backends(TypedDict, total=False):
    filesystem: "FilesystemBackend"
    exec: "ExecBackend"


class WorkspaceSettings(TypedDict, total=False):
    shared: bool


class ToolOutput(TypedDict, total=False):
    offload_threshold_chars: int
    preview_lines: int
    max_bytes: int
    ttl_seconds: float
    gc_throttle_seconds: float
    no_offload_tools: Sequence[str]


class Summarization(TypedDict, total=False):
    enabled: bool
    max_tokens: int
    keep_recent_turns: int
    model: "str | BaseChatModel"
    token_counter: Callable[[str], int | Awaitable[int]]
    summarize: Callable[..., str | Awaitable[str]]  # of `messages`, `model` and `previous_summary`


@dataclass(frozen=True, kw_only=True)
class Config:
    """Export one as `config` from `b4_config.py`.

    Attributes:
        env: The file of variables that `b4c run` loads, from the app's root. The default is `.env`.
        build: The targets that `b4c build` emits when the command names none.
        auth: Signs callers in: a `Jwt`, a function of the request that returns a `Principal` or None, or a
            `langgraph_sdk.Auth`.
        server: The largest request body, the time between a quiet stream's pings, CORS, how long an idle
            thread is kept, and whether `auth` and the API key cover the paths of `src/api.py`.
        background: Turns background runs on, even when empty: how many run at once in a process, how
            many may wait, and how often one is tried.
        limits: How many runs an owner may start in a minute and what they may cost in a day, what one run may
            cost and how long it may take, and how many run at once in a process.
        prices: What models cost, by their ids, where the bundled prices lack them or are not what you pay.
        webhooks: Who is told when a run succeeds, fails or pauses, and the secret that signs it.
        permissions: The rules for commands, paths outside the workspace, approvals and subagents.
        workspace: With `shared`, every owner writes to the one folder that all of them read.
        backends: What the workspace's files and commands go through, instead of this machine.
        sandbox: A provider that gives each thread its own files and processes, and their limits.
        tool_output: When a large result is saved in the workspace, and how long it is kept.
        summarization: Whether, and when, a long conversation's older turns are summarised for the model.
        memory: How long-term memories are written, scoped, ranked, stored and distilled.
        database: Where in Postgres the tables go, and how the pool and the leases behave.
        store: A function, sync or async, that makes your own `Store`. Each process calls it once, on the loop
            that serves requests. It comes before `B4_DATABASE_URL`, and only `B4_STORE` overrides it.
        graph_ids: From each id that a graph had on LangGraph's server to the key of its route.
        graph_store: How the items of LangGraph's store are embedded for search, and when they expire.
        telemetry: Send OpenTelemetry traces and metrics, as the `OTEL_*` variables say. A tracer or meter
            provider that the app installs as it loads is used instead, which is how to export over gRPC.
        callbacks: LangChain callback handlers, for every run.
        app_dir: The folder of the routes, from the app's root. The default is `src/app`.
        tools_dir: The folder of the tools that every route has. The default is `src/tools`.
        server_dir: The folder of `middleware.py`, `thread_access.py`, `lifespan.py`, `api.py` and
            `toolsets`. The default is `src`.
        include: Packages and modules outside `src`, each bundled under its own name. With "src" among
            them, `src` is a package too.
        data_files: Other files and folders that the code opens, each bundled at the path that it has.
    """

    env: str | None = None
    build: Build | None = None
    auth: "Jwt | Authenticate | Auth | None" = None
    server: Server | None = None
    background: Background | None = None
    limits: Limits | None = None
    prices: Mapping[str, Price] | None = None
    webhooks: Sequence[Webhook] | None = None
    permissions: Permissions | None = None
    workspace: WorkspaceSettings | None = None
    backends: Backends | None = None
    sandbox: SandboxSettings | None = None
    tool_output: ToolOutput | None = None
    summarization: Summarization | None = None
    memory: MemorySettings | None = None
    database: Database | None = None
    store: "Callable[[], Store | Awaitable[Store]] | None" = None
    graph_ids: Mapping[str, str] | None = None
    graph_store: GraphStore | None = None
    telemetry: bool | None = None
    callbacks: "Sequence[BaseCallbackHandler] | None" = None
    app_dir: str | None = None
    tools_dir: str | None = None
    server_dir: str | None = None
    include: Sequence[str] | None = None
    data_files: Sequence[str] | None = None
