"""Every private name of LangGraph that b4c relies on, and why. Check them when LangGraph is upgraded."""

import copy
import sys
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _config, _constants, _typing
from langgraph.checkpoint.base import Checkpoint
from langgraph.constants import START
from langgraph.pregel.protocol import StreamProtocol

# Keys of `configurable`.
# To put a wrapper around the checkpointer for one run, which subgraphs then inherit.
CONFIG_KEY_CHECKPOINTER = _constants.CONFIG_KEY_CHECKPOINTER
# To give nodes an empty context, which as an argument of `astream` would reach them as None.
CONFIG_KEY_RUNTIME = _constants.CONFIG_KEY_RUNTIME
# To see a task's answers without taking one, and to number each call of a ToolNode apart.
CONFIG_KEY_SCRATCHPAD = _constants.CONFIG_KEY_SCRATCHPAD
# For a task that was sent one tool call to read the state, as LangGraph's own ToolNode does. Sending the
# state along with each call would store the whole conversation again for each.
CONFIG_KEY_READ = _constants.CONFIG_KEY_READ
# To tell a node's retry from its first attempt on LangGraph 1.0, which has no `execution_info`.
CONFIG_KEY_RESUMING = _constants.CONFIG_KEY_RESUMING

# The scratchpad's counters, by which LangGraph finds the answer to an `interrupt()`, a subgraph's
# checkpoints and a task's result. A tool call that is skipped must keep the numbers that it drew.
INTERRUPT_COUNTER = "interrupt_counter"
SCRATCHPAD_COUNTERS = (INTERRUPT_COUNTER, "subgraph_counter", "call_counter")

# The channels of a checkpoint's pending writes, which alone tell what a task asked, got and raised.
# `INTERRUPT` is also the key of the interrupts in a graph's stream and output.
INTERRUPT, RESUME, ERROR = _constants.INTERRUPT, _constants.RESUME, _constants.ERROR
# The task of the writes of `Command(update=...)`. An edit of a paused run's state is saved likewise.
NULL_TASK_ID = _constants.NULL_TASK_ID
# What `from_checkpoint` takes for a channel with no value, to try an edit on a copy of the channel.
MISSING = _typing.MISSING
# The one channel of a graph whose state is not a mapping, such as a bare list of messages.
ROOT_CHANNEL = "__root__"
# To tell from a `checkpoint_ns` which subgraph a task runs in: it is `node:task|node:task`.
NS_SEP, NS_END = _constants.NS_SEP, _constants.NS_END
# A client may lower the limit of a graph that sets none, so it is compared with this.
DEFAULT_RECURSION_LIMIT = _config.DEFAULT_RECURSION_LIMIT
# Beside the nodes' names in a streamed update.
UPDATE_METADATA = "__metadata__"
# How the names of the channels begin that LangGraph adds to a state. It has no public test for them.
OWN_CHANNELS = ("__", "branch:", "join:")


def is_cached(update: Mapping[str, Any]) -> bool:
    """Whether a streamed update repeats saved work, which clients have been told of already."""
    return bool(update.get(UPDATE_METADATA, {}).get("cached"))


def with_stream_writer(config: RunnableConfig, write: Callable[[Any], None]) -> RunnableConfig:
    """Has `get_stream_writer()` give `write`, as a parent graph does for its subgraphs.

    The public way is the `custom` stream mode, which costs each step two more tasks, to watch for writes.
    """
    given = config["configurable"]
    parent = {
        CONFIG_KEY_RUNTIME: given[CONFIG_KEY_RUNTIME].override(stream_writer=write),
        # A `RemoteGraph` passes its own writes on here.
        _constants.CONFIG_KEY_STREAM: StreamProtocol(lambda part: write(part[2]), {"custom"}),
    }
    return {**config, "configurable": {**given, **parent}}


def parent_namespace(checkpoint_ns: str) -> str:
    """The namespace of the graph that a task runs in. The last part of a task's names only its step."""
    return checkpoint_ns.rpartition(NS_SEP)[0]


def given_answers(config: RunnableConfig) -> Any:
    """The answers to the current task's interrupts. The public `interrupt()` would take one."""
    return getattr(config["configurable"].get(CONFIG_KEY_SCRATCHPAD), "resume", ())


def state_values(checkpoint: Checkpoint) -> dict[str, Any]:
    """The state without LangGraph's own channels, for a thread whose graph is gone."""
    stored = checkpoint["channel_values"]
    return {name: value for name, value in stored.items() if not name.startswith(OWN_CHANNELS)}


def waiting_nodes(checkpoint: Checkpoint) -> tuple[str, ...]:
    """The nodes that run next, by the names of the edges' channels. A graph lists only nodes that it has."""
    stored, updated = checkpoint["channel_values"], checkpoint.get("updated_channels")
    # The edge to a node that is gone is never cleared, so one from an earlier step does not count.
    edges = [name for name in stored if updated is None or name in updated]
    nodes = [name.removeprefix("branch:to:") for name in edges if name.startswith("branch:to:")]
    nodes += [name.rpartition(":")[2] for name in edges if name.startswith("join:") and stored[name]]
    return tuple(dict.fromkeys([*nodes, *(send.node for send in stored.get(_constants.TASKS, ()))]))


def without_entry_edges(graph: Any) -> Any:
    """A copy in which an update as `START` leads to no node. A node's first writer is that of the state."""
    start = graph.nodes[START]
    return graph.copy({"nodes": {**graph.nodes, START: start.copy({"writers": start.writers[:1]})}})


def loaded_tool_nodes() -> tuple[Any, ...]:
    """The `ToolNode` classes that the app has imported. LangChain 1.0 began with a copy of its own."""
    places = {"langgraph.prebuilt.tool_node": "ToolNode", "langchain.tools.tool_node": "_ToolNode"}
    found = (getattr(sys.modules.get(module), name, None) for module, name in places.items())
    return tuple(filter(None, found))


def wrap_tool_calls(tool_node: Any, wrap: Callable[[Any], Any], awrap: Callable[[Any], Any]) -> None:
    """Decorates the class's methods that run one call, `(node, call, input_type, runtime)`.

    The public `wrap_tool_call` is set on each instance, and an app can make one anywhere, even in a node.
    """
    tool_node._run_one, tool_node._arun_one = wrap(tool_node._run_one), awrap(tool_node._arun_one)


def replace_msgpack_hook(serializer: Any, hook: Callable[[int, bytes], Any]) -> Any:
    """Gives LangGraph's own hook, which forgets a class that has moved and has no public replacement."""
    standard = serializer._unpack_ext_hook
    # Unless `LANGGRAPH_STRICT_MSGPACK` limits the classes, which older versions cannot do.
    if getattr(serializer, "_allowed_msgpack_modules", True) is True:
        serializer._unpack_ext_hook = hook
    return standard


def server_runtime(**fields: Any) -> Any:
    """A `ServerRuntime`, which is a union of private classes. Raises `ImportError` on an older SDK."""
    from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime

    return _ExecutionRuntime(**fields) if "context" in fields else _ReadRuntime(**fields)


def store_in(config: RunnableConfig) -> Any:
    """The store that LangGraph's server has put in a config."""
    values = config["configurable"]
    return values.get("__pregel_store") or getattr(values.get(CONFIG_KEY_RUNTIME), "store", None)


def auth_handlers(auth: Any) -> dict[tuple[str, str], Any]:
    """An `Auth`'s handlers by resource and action, of which it has no public list.

    The SDK counts a change to these names as a breaking one.
    """
    handlers = {**getattr(auth, "_handlers", {}), ("*", "*"): getattr(auth, "_global_handlers", ())}
    return {key: listed[-1] for key, listed in handlers.items() if listed}


def with_auth_handlers(auth: Any, handlers: Mapping[tuple[str, str], Any]) -> Any:
    """A copy of an `Auth` with these handlers in place of its own, which its decorators refuse to replace."""
    changed = copy.copy(auth)
    changed._handlers = auth._handlers | {key: [handler] for key, handler in handlers.items()}
    return changed


def auth_authenticator(auth: Any) -> Any:
    return auth._authenticate_handler
