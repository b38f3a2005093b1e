"""`requirements.txt`: what the runtime needs, the providers in use, and the app's own dependencies."""

from collections.abc import Mapping

from b4c import ir
from b4run.contract.providers import PROVIDERS

from .render import HEADER
from .target import Files

# A test holds these equal to b4c's own dependencies, so `b4c run` and a bundle run the same versions.
GRAPH_RUNTIME = {"langchain-core": ">=1.0,<2", "langgraph": ">=1.0,<1.4", "pydantic": ">=2.11.2,<3"}
# b4c's own loop and model calls use newer parts. A graph brings its own.
AGENT_RUNTIME = {"langchain-core": ">=1.9.6,<2", "langgraph": ">=1.3.6,<1.4", "pydantic": ">=2.14,<3"}
HTTP_RUNTIME = {"ag-ui-protocol": ">=1.0,<2", "genai-prices": ">=0.0.55,<1", "starlette": ">=0.46.2,<2"}
POSTGRES_RUNTIME = {"psycopg": "[binary,pool]>=3.2,<4"}  # a variable turns it on, so it is always there
SERVER_RUNTIME = {"httptools": ">=0.6", "uvicorn": ">=0.34", "uvloop": ">=0.21"}
WORKSPACE_RUNTIME = {"tree-sitter": ">=0.25,<0.27", "tree-sitter-bash": ">=0.25,<0.26"}
TELEMETRY_RUNTIME = {"opentelemetry-exporter-otlp-proto-http": ">=1.30,<2", "opentelemetry-sdk": ">=1.30,<2"}
JWT_RUNTIME = {"pyjwt": "[crypto]>=2.10,<3"}
A2A_RUNTIME = {"a2a-sdk": "[http-server]>=1.4,<2"}
WEBHOOK_RUNTIME = {"httpx": ">=0.27,<1", "standardwebhooks": ">=1.0,<2"}
BACKGROUND_RUNTIME = {
    "dbos": ">=3.9,<4",
    # What DBOS itself asks for. Listed here, an older pin of one is noticed.
    "croniter": ">=6.2.4",
    "python-dateutil": ">=2.9.0.post0",
    "pyyaml": ">=6.0.2,<7",
    "sqlalchemy": ">=2.0.43",
}
SCHEDULE_RUNTIME = {"croniter": ">=6.2.4", "tzdata": ">=2025.1"}  # a slim image may have no zones of its own
EXTRAS = {"langchain": ">=1.7,<2", "mcp": ">=2.4,<3", "docker": ">=7.1,<8", "kubernetes": ">=37,<38"}
OVERRIDES = "b4_overrides.txt"
INSTALL_WITH_OVERRIDES = f"uv pip install -r requirements.txt --override {OVERRIDES}"
DEBIAN_EXTRAS = ("bubblewrap",)  # programs, which the Dockerfile installs


def needed_by(app: ir.App, runtime: Mapping[str, str]) -> dict[str, str]:
    """The packages that b4c itself asks for: a target's `runtime`, and those of the features in use."""
    needed, called = dict(runtime), _providers_called(app)
    if called or any(route.entry.kind == "agent" for route in app.routes):
        needed |= AGENT_RUNTIME
    if app.config and "telemetry" in app.config.options:
        needed |= TELEMETRY_RUNTIME
    # Only b4c's own HTTP server verifies tokens.
    if app.config and "auth.jwt" in app.config.options and HTTP_RUNTIME.keys() <= runtime.keys():
        needed |= JWT_RUNTIME
    if app.exposes("a2a"):
        needed |= A2A_RUNTIME
    if app.config and "webhooks" in app.config.options:
        needed |= WEBHOOK_RUNTIME
    if app.has_background:
        needed |= BACKGROUND_RUNTIME
    if any(route.schedule for route in app.routes):
        needed |= SCHEDULE_RUNTIME
    if app.has_workspace:
        needed |= WORKSPACE_RUNTIME
    needed |= {name: EXTRAS[name] for name in app.extras if name not in DEBIAN_EXTRAS}
    imported = {PROVIDERS[id].package: "" for id in app.providers}
    if embedder := app.config and app.config.embedder:  # LangChain makes the model from its id
        needed.setdefault("langchain", "")
        imported |= {PROVIDERS[embedder].package: ""} if embedder in PROVIDERS else {}
    return needed | imported | {PROVIDERS[id].package: PROVIDERS[id].versions for id in called}


def _providers_called(app: ir.App) -> set[str]:
    """Those that b4c itself calls. The others' packages serve only the app's own code, at any version."""
    agents = [route.entry for route in app.routes if route.entry.kind == "agent"]
    if any(not each.provider or each.has_middleware or each.is_open for each in agents):
        return set(app.providers)  # it may be given any model that the code imports
    named = {id for each in agents for id in (each.provider, *each.fallback_providers) if id}
    return named.union(app.config.providers if app.config else ())


def has_own_demands(project: ir.Project) -> bool:
    """An app with none is spared `packaging`, which is slow to import."""
    return bool(project.dependencies or project.constraints or project.overrides or project.locked)


def requirement_lines(app: ir.App, runtime: Mapping[str, str]) -> list[str]:
    needed = needed_by(app, runtime)
    lines = [name + versions for name, versions in sorted(needed.items())]
    if not has_own_demands(app.project):
        return lines
    from .locks import for_bundle
    from .pins import pinned_lines

    return pinned_lines(for_bundle(app.project, needed), lines)


def requirement_files(app: ir.App, runtime: Mapping[str, str], standalone: bool = False) -> Files:
    """A `standalone` file refers to no other, so constraints reach only the packages that it lists."""
    lines, constraints = requirement_lines(app, runtime), app.project.constraints
    if standalone:
        return {"requirements.txt": _file(lines)}
    # Only an installer knows which constraints apply to the dependencies' own dependencies.
    files: Files = {"requirements.txt": _file([*lines, "-c constraints.txt"] if constraints else lines)}
    if constraints:
        files["constraints.txt"] = _file([*constraints])
    if app.project.overrides:
        from .pins import override_lines

        if overrides := override_lines(app.project, lines):
            files[OVERRIDES] = _file([f"# {INSTALL_WITH_OVERRIDES}", *overrides])
    return files


def _file(lines: list[str]) -> bytes:
    return "\n".join([f"# {HEADER}", *lines, ""]).encode()
