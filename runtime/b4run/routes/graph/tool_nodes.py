"""Keeps the result of each call that a `ToolNode` finishes, so that running the node again skips that call.

LangGraph saves a node's work only when the node returns. A cancel, a crash, an exception or an `interrupt()`
in one call would otherwise repeat all the others.
"""

import asyncio
import dataclasses
import functools
import json
import uuid
from collections import defaultdict
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import CheckpointTuple

from ...langgraph_internals import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_SCRATCHPAD,
    INTERRUPT_COUNTER,
    NS_SEP,
    SCRATCHPAD_COUNTERS,
    loaded_tool_nodes,
    wrap_tool_calls,
)
from ..run_context import with_guarded_checkpointer

_CHANNEL = "__b4_finished_call"  # no graph has it, so LangGraph ignores the write
_KEY = "__b4_finished_calls"  # in `configurable`
_OUTER = "__b4_outer_call"  # likewise: the key of the call that the code runs in
_ATTEMPT = "__b4_attempt"  # likewise: the attempt of the node that made that call

_Record = dict[str, Any]  # a call's `key`, `task` and `output`, and the numbers that it drew
_Group = tuple[str, int, str | None]  # calls that run side by side: their task, attempt and outer call


def keeping_calls(graph: Any, config: RunnableConfig, saved: CheckpointTuple | None) -> RunnableConfig:
    """The config for a run. `saved` is the checkpoint that it continues from, if it does."""
    if not (classes := loaded_tool_nodes()):
        return config
    for each in classes:
        _hook(each)
    saver = (
        with_guarded_checkpointer(graph, config)["configurable"].get(CONFIG_KEY_CHECKPOINTER)
        or graph.checkpointer
    )
    journal = _Journal(saver, config["configurable"]["thread_id"], saved)
    return {**config, "configurable": {**config["configurable"], _KEY: journal}}


def finished_results(saved: CheckpointTuple) -> dict[str, ToolMessage]:
    """By call id, those of the route's own graph. A subgraph has a conversation of its own."""
    outputs = (each["output"] for each in _records(saved) if NS_SEP not in each["task"])
    return {each.tool_call_id: each for each in outputs if isinstance(each, ToolMessage)}


def _records(saved: CheckpointTuple | None) -> list[_Record]:
    return [value for _, channel, value in (saved and saved.pending_writes) or () if channel == _CHANNEL]


class _Journal:
    def __init__(self, saver: Any, thread_id: str, saved: CheckpointTuple | None) -> None:
        self.saver, self.thread_id = saver, thread_id
        self.records: dict[str, dict[str, _Record]] = defaultdict(dict)  # by task, then by key
        self.running: dict[_Group, set[asyncio.Future[None]]] = defaultdict(set)
        self.errors: dict[_Group, Exception] = {}  # the first, until it is raised
        # A record that has given up its answers replaces the one that had them.
        for record in sorted(_records(saved), key=lambda each: not each[INTERRUPT_COUNTER]):
            self.records[record["task"]][record["key"]] = {**record, "attempt": 0}
        self._retries: dict[str, dict[object, int]] = defaultdict(dict)  # by task, then by callback run

    def attempt(self, runtime: Any) -> int:
        """Which attempt of its node a call belongs to. LangGraph 1.0 does not count them."""
        if info := getattr(runtime, "execution_info", None):
            return int(info.node_attempt)
        config = _config_of(runtime)
        configurable = config["configurable"]
        if _ATTEMPT in configurable or not configurable.get(CONFIG_KEY_RESUMING):
            return int(configurable.get(_ATTEMPT, 1))
        # A retry is marked as resuming, and is a new run to the callbacks.
        retries = self._retries[configurable["checkpoint_ns"]]
        return retries.setdefault(getattr(config.get("callbacks"), "parent_run_id", None), len(retries) + 2)


class _JournaledCall:
    def __init__(self, journal: _Journal, call: dict[str, Any], runtime: Any) -> None:
        config = _config_of(runtime)
        configurable = config["configurable"]
        self.task, self.attempt = configurable["checkpoint_ns"], journal.attempt(runtime)
        self.group: _Group = self.task, self.attempt, configurable.get(_OUTER)
        self._records = journal.records[self.task]
        # With the arguments, since some gateways repeat ids.
        self._key = json.dumps([call["id"], call["name"], call["args"]], sort_keys=True, default=repr)
        self._key = str(uuid.uuid5(uuid.NAMESPACE_OID, self.task + self._key))
        # On the thread's own checkpoint, also from a subgraph, so that one read finds every record.
        root = {"thread_id": journal.thread_id, "checkpoint_id": configurable["checkpoint_map"][""]}
        self._address = {"configurable": {**root, "checkpoint_ns": ""}}
        self._drawn: dict[str, list[int]] = {name: [] for name in SCRATCHPAD_COUNTERS}
        self._shared = configurable[CONFIG_KEY_SCRATCHPAD]
        counters = {name: functools.partial(self._draw, name) for name in SCRATCHPAD_COUNTERS}
        own = {**configurable, CONFIG_KEY_SCRATCHPAD: dataclasses.replace(self._shared, **counters)}
        config = {**config, "configurable": {**own, _OUTER: self._key, _ATTEMPT: self.attempt}}
        self.runtime = config if isinstance(runtime, dict) else dataclasses.replace(runtime, config=config)
        var_child_runnable_config.set(config)  # for `wrap_tool_call`, in this call's context

    def earlier(self) -> _Record | None:
        """From an earlier run, or from an earlier attempt of a node that has a retry policy."""
        record = self._records.get(self._key)
        return record if record and record["attempt"] < self.attempt else None

    def release_spent_answers(self) -> list[tuple[Any, ...]]:
        """After `spend_answers`, the node's answers are numbered afresh. Gives the writes that say so."""
        left = len(self._shared.resume)
        spent = [each for each in self._records.values() if any(at >= left for at in each[INTERRUPT_COUNTER])]
        for record in spent:
            record[INTERRUPT_COUNTER] = []
        return [self._write(each, str(uuid.uuid5(uuid.UUID(each["key"]), "spent"))) for each in spent]

    def finish(self, output: Any) -> tuple[Any, ...]:
        """Gives the arguments of `put_writes`."""
        about = {"key": self._key, "task": self.task, "attempt": self.attempt}
        self._records[self._key] = {**about, "output": output, **self._drawn}
        return self._write(self._records[self._key], self._key)

    def _write(self, record: _Record, id: str) -> tuple[Any, ...]:
        return self._address, [(_CHANNEL, record)], id

    def _draw(self, counter: str) -> int:
        taken = {number for record in list(self._records.values()) for number in record[counter]}
        while (number := int(getattr(self._shared, counter)())) in taken:
            pass
        self._drawn[counter].append(number)
        return number


def _config_of(runtime: Any) -> RunnableConfig:
    """Before langgraph-prebuilt 1.0.2, a call is given its config in place of a `ToolRuntime`."""
    config: RunnableConfig = getattr(runtime, "config", runtime)
    return config


def _journal_of(runtime: Any) -> _Journal | None:
    configurable = _config_of(runtime).get("configurable", {})
    is_in_a_node = CONFIG_KEY_SCRATCHPAD in configurable and "" in configurable.get("checkpoint_map", ())
    return configurable.get(_KEY) if is_in_a_node else None


@functools.cache
def _hook(tool_node: Any) -> None:
    wrap_tool_calls(tool_node, _journaled, _async_journaled)


def _journaled(run_one: Any) -> Any:
    def run(node: Any, request: dict[str, Any], input_type: str, runtime: Any) -> Any:
        if not (journal := _journal_of(runtime)):
            return run_one(node, request, input_type, runtime)
        call = _JournaledCall(journal, request, runtime)
        for write in call.release_spent_answers():
            journal.saver.put_writes(*write)
        if record := call.earlier():
            return record["output"]
        output = run_one(node, request, input_type, call.runtime)
        journal.saver.put_writes(*call.finish(output))
        return output

    return run


def _async_journaled(arun_one: Any) -> Any:
    async def run(node: Any, request: dict[str, Any], input_type: str, runtime: Any) -> Any:
        if not (journal := _journal_of(runtime)):
            return await arun_one(node, request, input_type, runtime)
        call, ended = _JournaledCall(journal, request, runtime), asyncio.get_running_loop().create_future()
        running = journal.running[call.group]
        running.add(ended)
        try:
            for write in call.release_spent_answers():
                await journal.saver.aput_writes(*write)
            if record := call.earlier():
                return record["output"]
            output = await arun_one(node, request, input_type, call.runtime)
            if len(running) > 1 or call.group in journal.errors:  # else the node is about to return it
                await journal.saver.aput_writes(*call.finish(output))
            return output
        except Exception as error:
            first = journal.errors.setdefault(call.group, error)
        finally:
            running.discard(ended)
            ended.set_result(None)
        # ToolNode would leave the other calls running, with nobody to keep their results.
        await asyncio.sleep(0)
        while running:
            await asyncio.wait(running)
        journal.errors.pop(call.group, None)  # the node may catch it, and call a ToolNode again
        raise first  # the first, as the next answer goes to the first `interrupt()`

    return run
