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
    """The settings of background runs. An empty dict turns them on too.

    Attributes:
        concurrency: How many run at once in each replica. The default is 10. All replicas use the value of
            the one that started last.
        max_pending: How many may be unfinished in all, before a submit gets 429. The default is 10,000.
            Replicas that accept runs at the same moment can each add one more.
        max_attempts: How often a run is tried if its process dies or its database fails. The default is 5.
    """

    concurrency: int
    max_pending: int
    max_attempts: int


class Build(TypedDict, total=False):
    """What `b4c build` emits.

    Attributes:
        targets: The targets to build when the command names none. The default is `["server"]`.
    """

    targets: Sequence[str]


class Cors(TypedDict, total=False):
    """Which web pages may read the server's answers. Only browsers obey this, so it is no gate.

    Attributes:
        origins: Origins such as `https://app.example.com`, or `"*"` for all.
        credentials: Whether pages may send cookies. It cannot be combined with `"*"`.
        methods: The allowed methods. The default is GET, POST, PUT, PATCH, DELETE and OPTIONS.
        headers: The allowed request headers. The default is any.
        expose_headers: Response headers that pages may read, besides those that b4c's clients need.
        max_age_seconds: How long a browser may cache a preflight's answer. The default is 600.
    """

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
    """How the items of a graph's store are embedded. An item is stored first, so a failure loses nothing.

    Attributes:
        dims: The length of a vector.
        embed: A model's id, a LangChain `Embeddings`, or a function from a list of texts to their vectors.
        fields: The paths to embed; the default is the whole value. An item scores as its nearest field.
    """

    dims: Required[int]
    embed: Required["str | Embeddings | Callable[..., object]"]
    fields: Sequence[str]


class StoreTtl(TypedDict, total=False):
    """When the items of a graph's store expire. As in LangGraph, the `ttl` of a call is in minutes.

    Attributes:
        default_seconds: How long an item lives if its `put` does not say. The default is for ever.
        refresh_on_read: Whether a `get` or a `search` renews what it returns. The default is `True`.
        sweep_interval_seconds: How often expired items are deleted, 300 by default. They are hidden as soon
            as they expire.
    """

    default_seconds: float
    refresh_on_read: bool
    sweep_interval_seconds: float


class GraphStore(TypedDict, total=False):
    """The settings of the LangGraph store that graphs and tools share.

    Attributes:
        index: Turns on semantic search. Items with no score come last.
        ttl: Turns on expiry.
    """

    index: StoreIndex
    ttl: StoreTtl


class Server(TypedDict, total=False):
    """The settings of the HTTP server.

    Attributes:
        max_body_bytes: The largest request body. The default is 10 MiB.
        heartbeat_seconds: The time between pings on a quiet stream, 15 by default. 0 turns them off.
        cors: Which web pages on other origins may call the server. By default, none may.
        thread_ttl_seconds: How long an idle thread is kept. The default is for ever.
        authenticate_api: Whether `auth` and the API key cover the paths of `src/api.py`.
    """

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
    """A receiver of events about runs. Give either `url` or `url_prefix`.

    Attributes:
        url: Where events are posted. A user name and password in it are sent as basic authentication.
        url_prefix: A LangGraph client may name a `webhook` with this scheme, host and port, whose path starts
            with these whole segments.
        secret: The key that signs each event: `whsec_`, then random bytes in base64.
        events: Which events the `url` gets. The default is all three.
    """

    url: str
    url_prefix: str
    secret: Required[str]
    events: Sequence[Literal["run.succeeded", "run.failed", "run.paused"]]


class Permissions(TypedDict, total=False):
    """Rules for what an agent may do without asking.

    The keys of `allow` and `deny` name the kinds of rule. A `bash` rule is a command's first words; an
    allow rule with several commands, a glob or a variable matches only that exact text. A `readFile`,
    `writeFile` or `listDir` rule is an absolute path outside the workspace, and covers all below it. A
    `tool` rule is a tool's name, and a `subagent` rule is `'["/parent/route","name"]'`. A `memory` rule is
    the start of a namespace: end it with `|`, so that `route=/a|` does not cover `route=/ab`.

    Attributes:
        mode: What happens when no rule matches. `interactive`, the default, asks. `non-interactive`
            denies. `bypass` allows, even against a deny rule. `B4_PERMISSIONS_MODE` overrides it.
        allow: What goes ahead.
        deny: What is refused, whatever an allow rule or a grant says.
    """

    mode: Literal["interactive", "non-interactive", "bypass"]
    allow: Mapping[str, Sequence[str]]
    deny: Mapping[str, Sequence[str]]


class Backends(TypedDict, total=False):
    """What carries out the workspace's operations, by default `LocalFilesystem` and `LocalExec`."""

    filesystem: "FilesystemBackend"
    exec: "ExecBackend"


class WorkspaceSettings(TypedDict, total=False):
    """`Config(workspace=...)`.

    Attributes:
        shared: Sends every owner's writes to the shared folder. Offloaded results stay their thread's.
    """

    shared: bool


class ToolOutput(TypedDict, total=False):
    """When a large tool result is saved in the workspace, and how long it stays.

    Attributes:
        offload_threshold_chars: A longer result is saved. 40,000 by default.
        preview_lines: How many lines the model sees, each cut at 200 characters. 10 by default.
        max_bytes: Past this total for all threads, the oldest files go. 256 MiB by default.
        ttl_seconds: How long a file stays after it was written or last read, 3 hours by default.
        gc_throttle_seconds: The least time between clean-ups, which follow a save. 10 by default.
        no_offload_tools: Tools to leave alone, beside `readFile` and `listDir`.
    """

    offload_threshold_chars: int
    preview_lines: int
    max_bytes: int
    ttl_seconds: float
    gc_throttle_seconds: float
    no_offload_tools: Sequence[str]


class Summarization(TypedDict, total=False):
    """How a long conversation's older turns are summarised for the model.

    Each summary is made from the last one and the whole turns since, and is not streamed. The summarizer
    reads a long stretch in pieces that fit its own window, and cuts a message that is larger than a piece.

    Attributes:
        enabled: Turns it on for every agent of the app. The default is `False`.
        max_tokens: Older turns are summarised once the last summary and the messages since pass this size.
            The default is 12,000.
        keep_recent_turns: How many turns stay as they are, 6 by default. A turn starts at a user's message.
        model: A model id or a LangChain chat model. The default is the agent's.
        token_counter: A function of the text. The default counts four characters as a token.
        summarize: Replaces the model call. It is a function of the keywords `messages`, `model` and
            `previous_summary`, and gets the messages whole.
    """

    enabled: bool
    max_tokens: int
    keep_recent_turns: int
    model: "str | BaseChatModel"
    token_counter: Callable[[str], int | Awaitable[int]]
    summarize: Callable[..., str | Awaitable[str]]


@dataclass(frozen=True, kw_only=True)
class Config:
    """The app's settings, all optional. Export one as `config` from `b4_config.py`.

    Attributes:
        env: The file of variables that `b4c run`, `b4c dev` and the like load. The default is `.env`.
        build: The targets that `b4c build` emits when the command names none.
        auth: Signs callers in: a `Jwt`, a function of the request that returns a `Principal` or None, or a
            `langgraph_sdk.Auth`.
        server: The HTTP server's body limit, pings and CORS, and how long it keeps an idle thread.
        background: Turns background runs on, even when empty, and sets their limits.
        limits: Limits on the rate, cost, time and number of runs.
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
        server_dir: The folder, in `src` or by default `src` itself, of `middleware.py`, `thread_access.py`,
            `lifespan.py`, `api.py` and `toolsets`.
        include: Packages and modules outside `src`, each bundled under its own name. With "src" among
            them, `src` is a package too.
        data_files: Other files and folders that the code opens, each bundled at the path that it has. The
            rules on secrets apply to them too.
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
