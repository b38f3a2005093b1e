"""The registry of diagnostic and error codes. `docs/reference/errors.md` is generated from it."""

from enum import StrEnum
from typing import Literal, Self

Severity = Literal["error", "warning"]


class Code(StrEnum):
    """A stable code. A released value never changes its meaning."""

    meaning: str

    def __new__(cls, value: str, meaning: str = "") -> Self:
        code = str.__new__(cls, value)
        code._value_ = value
        code.meaning = meaning
        return code

    @property
    def severity(self) -> Severity:
        return "warning" if self is Code.UNKNOWN_MODEL or self.startswith("B4_W") else "error"

    TOOL_SCOPE = "B4_E1001", "An agent's `tools` option is invalid."
    SANDBOX_CONFIG = "B4_E1002", "The sandbox configuration is invalid."
    UNKNOWN_TARGET = "B4_E1003", "No build target has this name."
    SUBAGENTS = "B4_E1004", "An agent's subagents or delegation policy is invalid."
    UNSUPPORTED = "B4_E1005", "The target cannot serve a feature that the app uses."
    NO_ENTRY = "B4_E1007", "A route's `index.py` exports none of `agent`, `workflow`, `graph`, `chain`."
    SEVERAL_ENTRIES = "B4_E1008", "A route's `index.py` exports more than one entry."
    MEMORY_CONFIG = "B4_E1009", "The memory configuration is invalid."
    UNREADABLE = "B4_E1100", "A source file cannot be read, is not text, or has a syntax error."
    LIMIT = "B4_E1101", "A file is past a limit of size or nesting."
    ROUTE_PATH = "B4_E1102", "A route's folders do not form a valid route id."
    DUPLICATE_ROUTE = "B4_E1103", "Two folders give the same route id."
    NAME_CLASH = "B4_E1104", "Two things would have the same import name in the bundle."
    ENTRY_SHAPE = "B4_E1105", "A route's entry is not what its name promises."
    AGENT_OPTION = "B4_E1106", "An `Agent` option is missing, unknown or has a wrong value."
    CONFIG = "B4_E1107", "`b4_config.py` exports no `config`, or an option in it is wrong."
    STATE = "B4_E1108", "`state.py` exports no usable `State`."
    REDUCER = "B4_E1109", "A reducer has the wrong shape or names no state field."
    IMPORT = "B4_E1110", "An import of the app's own code cannot work in the bundle."
    TOOL_NAME = "B4_E1111", "A tool's name is one that model providers refuse."
    MARKER = "B4_E1112", "A marker file such as `plan.md` is malformed."
    PROJECT_FILE = (
        "B4_E1113",
        "`pyproject.toml`, `uv.lock`, `constraints.txt` or `langgraph.json` is unusable.",
    )
    TYPE = "B4_E1114", "An annotation names nothing, or a type that has no JSON form."
    DATA_FORMAT = "B4_E1115", "The database cannot be opened, or a newer b4c wrote it."
    API_KEY = "B4_E1116", "The variable that holds a model provider's API key is not set."
    APP_LOAD = "B4_E1117", "The app's code raised an exception while it was imported."
    NO_ROUTES = "B4_E1118", "The app has no routes."
    TYPE_CHECK = "B4_E1119", "The type checker found an error. Only `b4c check --types` reports it."
    INTERNAL = "B4_E1120", "b4c failed on a file through a fault of its own."
    BUILT_IN_CLASH = "B4_E1121", "A tool, a state field or a parameter has the name of a built-in one."
    TOOLSET = "B4_E1122", "A toolset has the wrong shape, or cannot be opened."
    HOSTING = "B4_E1123", "`src/lifespan.py` or `src/api.py` has the wrong shape, or failed to start."
    SCHEDULE = "B4_E1124", "`schedule.py` exports no `schedule`, or its cron, time zone or input is wrong."
    UNDEFINED_AT_START = "B4_E1125", "A name that nothing defines is used while the app loads."
    PACKAGE_AT_START = "B4_E1126", "The app loads a package that its bundle certainly does not install."
    GRAPH = "B4_E1128", "LangGraph would refuse to compile a graph while the app loads."
    EXPOSE = "B4_E1129", "`expose` has a wrong value, or the route has no usable name of its own."
    SANDBOX_UNAVAILABLE = "B4_E2001", "The sandbox cannot be started."
    SANDBOX_PREFLIGHT = "B4_E2002", "The sandbox's preflight check failed."
    PERMISSION_DENIED = "B4_E3001", "A permission rule or a person refused the call."
    DISPATCH_DENIED = "B4_E3002", "The delegation policy refused to start a subagent."
    THREAD_POLICY_LOAD = "B4_E3003", "`src/thread_access.py` failed to load."
    MIDDLEWARE_LOAD = "B4_E3004", "`src/middleware.py` failed to load."
    PROVIDER_MISSING = "B4_E4001", "The package of a model provider is not installed."
    UNKNOWN_MODEL = "B4_E4002", "A model id is not one that b4c knows. It may still work."
    INCOMPLETE_ANSWER = "B4_E4003", "A model's answer was cut off, filtered or refused, or ended abnormally."
    TOOL_SHAPE = "B4_E5002", "A tool file does not hold a function of its name that a model can call."
    SUBAGENT_UNAVAILABLE = "B4_E5003", "A subagent cannot be started."
    STORE_MISSING = "B4_E5301", "No store is configured for threads."
    DEFERRED = "B4_W1100", "A schema cannot be known without running code. Start-up supplies it."
    HIDDEN_PROVIDER = "B4_W1101", "A model's provider cannot be known without running code."
    SKIPPED_LINK = "B4_W1102", "A symbolic link is broken, loops or leaves the app, so it is not bundled."
    NO_EFFECT = "B4_W1103", "A file or a setting has no effect where it is, or on the chosen target."
    NEEDLESS_APPROVAL = "B4_W1104", "A name in `tools.approve` never leads to a prompt, or leads to two."
    UNDECLARED = "B4_W1105", "The app imports a package that its bundle would not install."
    UNDEFINED_NAME = "B4_W1106", "The code uses a name that nothing defines."
    WORKING_FOLDER = "B4_W1107", "A file of the app is opened by a path from the project's root."
    UNLISTED_VARIABLE = "B4_W1108", "The app needs an environment variable that `.env.example` lacks."
    KEY_IN_SOURCE = "B4_W1109", "A secret key is written in the source."
    UNKNOWN_KEY = "B4_W1110", "The code uses a parameter or a state field that its route lacks."
    TOOL_CALL = "B4_W1111", "A call through `ctx.tools` names no tool, or does not fit its arguments."
    UNTYPED_CONTEXT = "B4_W1112", "A tool's `ctx` has no annotation, so the model is asked to supply it."
    BLOCKING_CALL = "B4_W1113", "A blocking call in an async function stalls every user of the server."
    NEVER_AWAITED = "B4_W1114", "A coroutine is never awaited, so its work is not done."
    PROMPT_TOOL = "B4_W1115", "A prompt names a tool that its agent is not offered."
    DOCSTRING_ARGUMENT = "B4_W1116", "A tool's docstring describes an argument that the tool lacks."
    MODEL_OPTION = "B4_W1117", "A key of `model_options` looks like a misspelling."
    PROVIDER_LIMIT = (
        "B4_W1118",
        "An agent has more tools than its provider takes, or a schema that it refuses.",
    )
    UNKNOWN_NODE = "B4_W1119", "An edge, a router or a `Command` leads to a node that the graph lacks."
    UNREACHABLE_NODE = "B4_W1120", "Nothing leads to a node of a graph."
    NODE_RESULT = "B4_W1121", "A node returns a key that the graph's state lacks, so the value is dropped."
    PARALLEL_WRITE = "B4_W1122", "Nodes that run side by side write a key that has no reducer."
    UNCHECKED = "B4_W1123", "b4c failed on a file's code through a fault of its own, and left checks out."
