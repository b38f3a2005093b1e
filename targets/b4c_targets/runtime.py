"""Which files of `b4run` a bundle carries: the core, and those of the features that it may use."""

import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

import b4run.contract
from b4c import ir


class FeatureCode(NamedTuple):
    modules: str  # modules and packages of `b4run`, separated by spaces
    needs: str = ""  # the features whose modules these import
    export: str = ""  # a name that another module imports from here on first use


# A module that no feature lists is in every bundle. One that several list needs them all.
FEATURES = {
    # These come with a target.
    "http": FeatureCode(
        "http runs commands stores.postgres stores.in_memory stores.items stores.checkpoints "
        "stores.serializer stores.memories.postgres stores.memories.postgres_tables "
        "stores.in_memory_items stores.item_rows stores.item_matching stores.runs stores.files "
        "stores.memories.postgres_vectors stores.values stores.list_cache"
    ),
    "server": FeatureCode(
        "commands.backup memory_admin http.hosting.serve http.hosting.connections support.shutdown "
        "stores.sqlite stores.runs.sqlite stores.memories.sqlite "
        "stores.memories.sqlite_rows stores.memories.sqlite_schema "
        "http.mcp.stdio support.stdout runs.retention",
        "http disk",
        "stores.open_store",
    ),
    "hosted": FeatureCode("hosted", "graph disk auth_rules"),
    "disk": FeatureCode("workspace"),
    # These come with what the app declares.
    "graph": FeatureCode("routes.graph runs.steering", "auth_user relay"),
    "in_process": FeatureCode("in_process http.access.acting client.own_app", "http"),
    "workflow": FeatureCode("routes.workflow routes.chain", "relay"),
    "relay": FeatureCode("routes.relay routes.call_guard"),
    "subagents": FeatureCode("capabilities.subagents routes.agent.dispatch"),
    "agent_middleware": FeatureCode("routes.agent.hooks"),
    "planning": FeatureCode("capabilities.planning"),
    "skills": FeatureCode("capabilities.skills"),
    "summarization": FeatureCode("capabilities.summarization routes.agent.summarizer"),
    "memory": FeatureCode(
        "memory memory_admin stores.memories capabilities.memory hosted.memories "
        "api.memory_store api.memory_records api.memory_browse",
        "own_store memory_rules",
    ),
    "memory_rules": FeatureCode("contract.memory"),
    "distill": FeatureCode("memory.distill memory_admin", "memory"),
    "lifespan": FeatureCode("toolsets routes.toolsets routes.lifetime"),
    "workspace": FeatureCode(
        "capabilities.workspace capabilities.offload workspace.checkout workspace.commands "
        "workspace.confinement workspace.processes "
        "permissions.commands permissions.shell permissions.words permissions.wrappers",
        "disk",
        "workspace.LocalExec",
    ),
    "sandbox": FeatureCode("sandbox api.sandbox_provider", "workspace sandbox_rules"),
    "sandbox_rules": FeatureCode("api.sandbox_rules"),
    "bubblewrap": FeatureCode("sandbox.bubblewrap", "sandbox", "sandbox.BubblewrapSandbox"),
    "docker": FeatureCode("sandbox.docker", "sandbox", "sandbox.DockerSandbox"),
    "kubernetes": FeatureCode("sandbox.kubernetes", "sandbox", "sandbox.KubernetesSandbox"),
    "background": FeatureCode(
        "background contract.schedules http.langgraph.crons http.langgraph.cron_runs", "server saving"
    ),
    "saved_assistants": FeatureCode("http.langgraph.saved_assistants", "saving"),
    "saving": FeatureCode("http.langgraph.saving", "http"),
    "import_names": FeatureCode("import_names"),
    "own_api": FeatureCode("http.hosting.own_api", "memory_rules"),
    "graph_store": FeatureCode(
        "stores.item_settings stores.item_index stores.sqlite.item_vectors stores.postgres.item_vectors",
        "http memory",
    ),
    "limits": FeatureCode("runs.limits", "http"),
    "webhooks": FeatureCode("http.webhooks stores.runs.outbox", "server webhook_rules"),
    "webhook_rules": FeatureCode("contract.webhooks"),
    "own_store": FeatureCode("stores.own"),
    "jwt": FeatureCode("http.access.tokens http.access.jwks"),
    "sdk_auth": FeatureCode("http.access.sdk_auth", "auth_user auth_rules"),
    "auth_rules": FeatureCode("contract.langgraph_auth"),
    "auth_user": FeatureCode("api.auth_user"),
    "exposed": FeatureCode("routes.exposed"),
    "mcp": FeatureCode("http.mcp support.stdout", "http exposed"),
    "a2a": FeatureCode("http.a2a", "http exposed"),
    "telemetry": FeatureCode("telemetry", "http"),
    # These come only with an import.
    "client": FeatureCode("client"),
    "fake_sandbox": FeatureCode("sandbox.testing", "sandbox"),
    "conformance": FeatureCode(
        "memory.conformance sandbox.conformance stores.conformance support.assertions", "http"
    ),
    "data_copy": FeatureCode("commands.data_copy", "server memory background"),
    "run_once": FeatureCode("commands.run_once commands.asking", "server"),
}
_SANDBOXES = ("bubblewrap", "docker", "kubernetes")


def runtime_files(app: ir.App, of_target: Collection[str]) -> Iterator[tuple[str, bytes]]:
    features = features_of(app, of_target)
    package = os.path.dirname(os.path.dirname(b4run.contract.__file__))
    for folder, below, names in os.walk(package):
        below[:] = [name for name in below if name != "__pycache__"]
        for name in names:
            path = f"{folder}/{name}"[len(package) + 1 :]
            module = path.removesuffix(".py").replace("/", ".")
            if name.endswith((".py", ".typed")) and features.issuperset(features_listing(module)):
                with open(f"{folder}/{name}", "rb", buffering=0) as file:
                    yield f"b4run/{path}", file.read()


def features_of(app: ir.App, of_target: Collection[str]) -> set[str]:
    if app.runtime_imports is None:
        return set(FEATURES)
    certain = with_needs([*of_target, *_imported(app.runtime_imports)])
    return with_needs([*certain, *_declared(app, certain)])


def calls_in_process(app: ir.App, of_target: Collection[str]) -> bool:
    """Whether b4c connects the SDK's `get_client()`. LangGraph's own server does that itself."""
    is_ours = "http" in with_needs(of_target) and "hosted" not in of_target
    return is_ours and any(route.entry.kind == "graph" for route in app.routes)


def with_needs(features: Iterable[str]) -> set[str]:
    found = set(features)
    while more := {need for name in found for need in FEATURES[name].needs.split()} - found:
        found |= more
    return found


def features_listing(name: str) -> Iterator[str]:
    """The features that list this dotted name within `b4run`, or a package above it."""
    while name:
        yield from _features_by_module().get(name, ())
        name = name.rpartition(".")[0]


@cache
def _features_by_module() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for feature, part in FEATURES.items():
        for module in part.modules.split():
            found.setdefault(module, []).append(feature)
    return found


def _declared(app: ir.App, certain: Collection[str]) -> Iterator[str]:
    """What the app may use, less what a target without the `certain` features refuses or ignores."""

    def may_set(option: str) -> bool:
        return app.config is not None and (option in app.config.options or app.config.is_open)

    routes, is_server, has_http = app.routes, "server" in certain, "http" in certain
    kinds = {route.entry.kind for route in routes}
    has_memory = any(route.memory for route in routes) or may_set("memory")
    has_sandbox = is_server and may_set("sandbox")
    used = {
        "graph": "graph" in kinds,
        "in_process": calls_in_process(app, certain) or (has_http and "client" in certain),
        "workflow": "workflow" in kinds or "chain" in kinds,
        "agent_middleware": any(route.entry.has_middleware or route.entry.is_open for route in routes),
        "subagents": any(route.children or route.entry.registers or route.entry.is_open for route in routes),
        "planning": any(route.plan is not None for route in routes),
        "skills": any(route.skills for route in routes),
        "summarization": may_set("summarization"),
        "memory": has_memory,
        "distill": is_server and has_memory,  # for `python -m b4run.memory_admin`
        "lifespan": any(route.toolsets for route in routes) or "lifespan" in dict(app.features),
        "workspace": "disk" in certain and (app.has_workspace_folder or may_set("backends")),
        "sandbox": has_sandbox,
        "sandbox_rules": may_set("sandbox"),
        "background": is_server and (app.has_background or may_set("background")),
        "import_names": bool(app.places.nested),
        "saved_assistants": has_http
        and ("graph" in kinds or any(route.entry.has_client_context for route in routes)),
        "own_api": has_http and "api" in dict(app.features),
        "graph_store": has_http and may_set("graph_store"),
        "limits": has_http and may_set("limits"),
        "webhooks": is_server and may_set("webhooks"),
        "webhook_rules": may_set("webhooks"),
        "own_store": may_set("store"),
        "jwt": has_http and may_set("auth.jwt"),
        "sdk_auth": has_http and may_set("auth.sdk"),
        "exposed": has_http and any(route.entry.expose for route in routes),
        "mcp": has_http and app.exposes("mcp"),
        "a2a": has_http and app.exposes("a2a"),
        "telemetry": has_http and may_set("telemetry"),
    }
    yield from (name for name, is_used in used.items() if is_used)
    if has_sandbox and app.config:
        # No import may name the provider: it may be read as an attribute, or made by an installed package.
        named = [each for each in _SANDBOXES if FEATURES[each].export == f"sandbox.{app.config.sandbox}"]
        yield from named if app.config.sandbox else _SANDBOXES


def _imported(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield from features_listing(name)
        # After `import b4run.sandbox`, any of its lazy exports may be read.
        yield from (each for each, part in FEATURES.items() if f"{part.export}.".startswith(f"{name}."))
