"""The intermediate representation: all that emitters know about an app.

Everything is immutable. Paths run from the app's root, with forward slashes. Schemas are held as JSON
text, which keeps them frozen and makes them cheap to cache and to emit.
"""

from collections.abc import Iterable
from json.encoder import encode_basestring_ascii
from typing import Literal, NamedTuple

from b4c.diagnostics import Anchor, Diagnostic
from b4c.names import Places

Kind = Literal["agent", "workflow", "graph", "chain"]
KINDS: tuple[Kind, ...] = ("agent", "workflow", "graph", "chain")
PROTOCOLS = ("mcp", "a2a")  # what `expose` may list


class Param(NamedTuple):
    name: str
    kind: Literal["one", "rest", "optional_rest"]  # [name], [...name], [[...name]]


class LateImport(NamedTuple):
    """A name that an annotation needs at run time, but `file` imports only under `TYPE_CHECKING`."""

    file: str
    name: str
    module: str  # one of the app's files (it ends in `.py`), or another package's dotted module name
    attribute: str | None  # None binds the module itself


class Schema(NamedTuple):
    json: str
    deferred: bool = False  # parts are `{}` until start-up supplies them
    late_imports: tuple[LateImport, ...] = ()


def json_object(members: Iterable[tuple[str, str]]) -> str:
    """Joins values that are JSON already, a line each. `json.dumps` is slow when it indents."""
    body = ",\n".join([f"{encode_basestring_ascii(key)}: {value}" for key, value in members])
    return "{\n  " + body.replace("\n", "\n  ") + "\n}" if body else "{}"


class TypeName(NamedTuple):
    module: str  # one of the app's files (it ends in `.py`), or another package's dotted module name
    name: str


Annotation = tuple[str | TypeName, ...]
"""Source text, in pieces, with each name traced to where a stub can import it from."""

ANY: Annotation = (TypeName("typing", "Any"),)


class Argument(NamedTuple):
    name: str
    annotation: Annotation
    required: bool


class Signature(NamedTuple):
    """A tool as a workflow calls it. The default accepts anything."""

    arguments: tuple[Argument, ...] = ()
    rest: Annotation | None = ANY  # of `**kwargs`
    result: Annotation = ANY
    docstring: str = ""


class Tool(NamedTuple):
    name: str
    file: str
    attribute: str  # the name in its module
    description: str
    parameters: Schema
    signature: Signature = Signature()


class Toolset(NamedTuple):
    name: str
    file: str
    mcp: Literal["command", "url"] | None = None  # how its server is reached, if it is plainly an `McpServer`


class State(NamedTuple):
    file: str
    schema: Schema
    fields: tuple[str, ...] | None  # None when they cannot all be known
    required: tuple[str, ...] = ()  # the fields known to have no default


class Reducer(NamedTuple):
    field: str
    file: str


class Memory(NamedTuple):
    file: str
    scope: tuple[str, ...] = ()  # the dimensions that can be known
    schema: Schema | None = None
    data: Annotation = ANY


class Schedule(NamedTuple):
    """None stands for what cannot be known."""

    file: str
    cron: str | None = None
    timezone: str | None = None
    input: str | None = None  # JSON, with null for each part that is computed
    computed: tuple[str, ...] = ()  # the input's keys whose values are such parts, or lists of them


class AgentCall(NamedTuple):
    """Where an `Agent(...)` call stands. That tells one agent from another across files."""

    file: str
    anchor: Anchor
    order: int  # of its statement
    is_whole: bool  # it is all that the anchor's name holds, and not one of several calls inside it


class Registration(NamedTuple):
    """One entry of `subagents=`. None stands for what cannot be known."""

    name: str | None
    call: AgentCall | None


ToolScope = tuple[tuple[str, tuple[str | None, ...]], ...]
"""The keys of `tools=` that name any tools, with those names. None stands for unknown ones."""


class Edge(NamedTuple):
    source: str
    target: str
    conditional: bool = False


class Graph(NamedTuple):
    """A `StateGraph` whose nodes could all be read. Its edges use `__start__` and `__end__` too."""

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    has_all_edges: bool = True  # if not, a drawing would mislead, so none is shown

    def to_json(self) -> dict[str, object] | None:
        if not self.has_all_edges:
            return None
        return {"nodes": list(self.nodes), "edges": [each._asdict() for each in self.edges]}


class ModelLimits(NamedTuple):
    """Of an agent's model or one of its fallbacks."""

    provider: str
    model: str
    most_tools: int | None
    is_fallback: bool = False
    answers_by_tool: bool = False  # its `response_format` takes the place of one tool


class Entry(NamedTuple):
    kind: Kind
    description: str = ""
    provider: str | None = None  # an agent's, when it can be known
    input: Schema | None = None  # a workflow's, from its first parameter
    call: AgentCall | None = None
    scope: ToolScope = ()
    subagents: tuple[Registration, ...] = ()
    registers: bool = False  # it spells out `subagents=`, which a `**spread` only might hold
    has_middleware: bool = False  # LangChain's
    has_client_context: bool = False
    client_tools: bool = False
    client_steering: bool = False
    expose: tuple[str, ...] = ()  # in the order of `PROTOCOLS`
    graph: Graph | None = None
    fallback_providers: tuple[str, ...] = ()  # those that can be known, in order
    is_open: bool = False  # an agent whose options are not all in sight, as with a `**spread`
    limits: tuple[ModelLimits, ...] = ()  # of those of its models that are known to have any


class Skill(NamedTuple):
    name: str
    file: str
    description: str
    body: str
    others: tuple[str, ...] = ()  # the rest of its folder's files


class Todo(NamedTuple):
    content: str
    status: Literal["pending", "completed"]


class Child(NamedTuple):
    """A route in another's `subagents/`."""

    name: str  # its folder's
    id: str
    file: str


class Feature(NamedTuple):
    """Something that a target may be unable to serve, and the file that asks for it."""

    name: str
    file: str


GATES: tuple[Literal["middleware", "thread_access"], ...] = ("middleware", "thread_access")  # features


class Route(NamedTuple):
    id: str
    file: str
    entry: Entry
    params: tuple[Param, ...] = ()
    tools: tuple[Tool, ...] = ()  # by name; a route's own shadow the shared ones
    toolsets: tuple[Toolset, ...] = ()  # likewise
    state: State | None = None
    reducers: tuple[Reducer, ...] = ()
    features: tuple[Feature, ...] = ()
    plan: tuple[Todo, ...] | None = None
    route_memory: str | None = None
    memory: Memory | None = None
    skills: tuple[Skill, ...] = ()
    children: tuple[Child, ...] = ()
    schedule: Schedule | None = None

    @property
    def key(self) -> str:
        return f"{self.id}#{self.entry.kind}"

    @property
    def exposed_name(self) -> str:
        return "_".join(each for each in self.id.split("/") if each and not each.startswith("["))

    @property
    def exposed_input(self) -> str | None:
        """The schema of an exposed workflow's input, unless start-up has to complete it."""
        schema = self.entry.input
        return schema.json if self.entry.expose and schema and not schema.deferred else None


class Config(NamedTuple):
    file: str
    targets: tuple[str, ...] | None = None
    env: str | None = None
    options: tuple[str, ...] = ()  # the names of those that are set
    providers: tuple[str, ...] = ()  # of the models that summarise and distil
    places: Places = Places()
    resolves_scope: bool = False  # it has, or may have, `memory.resolve_scope`
    memory_tools: tuple[str, ...] | None = None  # when the settings are known to take some away
    sandbox: str | None = None  # the class of its provider, if that is b4run's and in plain sight
    is_open: bool = False  # a `**spread`, or code that fills an empty option, may set more
    graph_ids: tuple[tuple[str, str], ...] = ()  # each with its route's key, as far as they are written out
    embedder: str | None = None  # the provider of `graph_store`'s model, if an id names it


class Need(NamedTuple):
    """One locked package's dependency on another."""

    name: str
    extras: tuple[str, ...] = ()
    marker: str = ""
    version: str = ""  # given when the lock holds several versions
    for_extra: str = ""  # needed only with this extra of the dependant


class Locked(NamedTuple):
    """A package of `uv.lock`."""

    name: str
    version: str
    url: str = ""  # for one that is not from an index
    marker: str = ""  # when this version applies, if the lock holds several
    needs: tuple[Need, ...] = ()


class Project(NamedTuple):
    name: str = "app"
    python: str = "3.11"
    dependencies: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()  # those of constraints.txt, and uv's
    overrides: tuple[str, ...] = ()  # uv's: each replaces what any package asks for
    listed_in: tuple[tuple[str, str], ...] = ()  # each of those lines, with the file that holds it
    left_out: tuple[str, ...] = ()  # the packages of LangGraph's own server that it lists
    settings_files: tuple[str, ...] = ()  # all those that were read
    locked: tuple[Locked, ...] = ()
    declared: frozenset[str] = frozenset()  # the dependencies' normalised names
    copied: tuple[tuple[str, bytes], ...] = ()  # the files of path dependencies, by their paths in a bundle
    provided: frozenset[str] = frozenset()  # the top-level modules of those
    origins: tuple[str, ...] = ()  # where those files came from, and the `.gitignore` files that chose them
    lock_file: str = "uv.lock"  # a workspace's lies above the app
    locks_older_python: bool = False  # the lock also covers Pythons that no bundle runs on


class AuthHandlers(NamedTuple):
    """What the `auth` of `langgraph.json` is seen to register."""

    file: str
    name: str
    handlers: tuple[tuple[str, str], ...]  # each a resource and an action, either of which may be "*"
    is_complete: bool  # no other code can register more


class LangGraphFile(NamedTuple):
    """The app's own `langgraph.json`."""

    json: str = "{}"
    code: tuple[tuple[str, bytes], ...] = ()  # the files outside `src` that it names
    fault: Diagnostic | None = None
    code_faults: tuple[Diagnostic, ...] = ()
    auth: AuthHandlers | None = None


class SourceFile(NamedTuple):
    """A file that bundles carry. Its content stays on disk: data files can be large."""

    path: str
    bundled: str  # its path in a bundle
    digest: bytes
    executable: bool = False


class Variable(NamedTuple):
    """An environment variable that the app reads. No bundle may depend on its line."""

    name: str
    required: bool
    file: str
    line: int


class PackageImport(NamedTuple):
    module: str
    file: str
    line: int
    column: int
    at_start: bool


class UnmetImports(NamedTuple):
    """The imports that only a target's own packages could still satisfy."""

    imports: tuple[PackageImport, ...] = ()
    imported: tuple[str, ...] = ()  # if there are any: the top-level names of all the packages in use


Extra = Literal["langchain", "mcp", "docker", "kubernetes", "bubblewrap"]


class App(NamedTuple):
    project: Project
    routes: tuple[Route, ...]
    files: tuple[SourceFile, ...]
    packages: tuple[str, ...]  # the bundle's folders that hold the app's modules
    config: Config | None = None
    langgraph: LangGraphFile | None = None
    features: tuple[Feature, ...] = ()
    providers: tuple[str, ...] = ()  # of the agents, and those whose packages the code imports
    extras: tuple[Extra, ...] = ()  # the other optional packages that it needs
    ignore_files: tuple[str, ...] = ()  # where a `.gitignore` decides, or would decide, what `files` holds
    runtime_imports: tuple[str, ...] | None = ()  # dotted names within `b4run`; None stands for all of it
    env: tuple[Variable, ...] = ()
    unmet: UnmetImports = UnmetImports()

    @property
    def places(self) -> Places:
        return self.config.places if self.config else Places()

    def features_of(self, route: Route) -> dict[str, str]:
        """The route's features and the app's, each with a file that asks for it."""
        features = {each.name: each.file for each in (*self.features, *route.features)}
        if self.config and self.has_workspace:
            features.setdefault("workspace", self.config.file)
        return features

    def exposes(self, protocol: str) -> bool:
        return any(protocol in route.entry.expose for route in self.routes)

    @property
    def has_background(self) -> bool:
        is_asked_for = self.config is not None and "background" in self.config.options
        return is_asked_for or any(route.schedule for route in self.routes)

    @property
    def has_workspace(self) -> bool:
        """Whether agents may have its tools, which a sandbox brings too."""
        return self.has_workspace_folder or bool(self.config and "sandbox" in self.config.options)

    @property
    def has_workspace_folder(self) -> bool:
        return any(feature.name == "workspace" for feature in self.features)
