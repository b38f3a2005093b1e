"""Reads the body of a request for a run."""

import re
from collections.abc import Mapping
from typing import Any

from ...errors import InvalidValues, RequestError
from ...routes.answers import payloads_by_key
from ...routes.scope import RunLabels
from ...runs import refusals
from ...runs.approvals import Answers
from ...runs.planning import Options
from ...stores import Thread
from ..bodies import context_of, invalid, metadata_of, number
from .fields import checkpoint_of, choice, field, only, strings
from .translator import MODES

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
SERVED = (
    *("assistant_id", "input", "command", "config", "context", "metadata", "checkpoint", "checkpoint_id"),
    *("stream_mode", "stream_subgraphs", "stream_resumable", "multitask_strategy", "if_not_exists"),
    *("on_disconnect", "on_completion"),
    *("durability", "checkpoint_during", "strict_resume"),  # every run is as durable and strict as these ask
    "raise_error",  # which the client acts on, though version 0.2 of the Python SDK also sends it
    *("feedback_keys", "langsmith_tracer"),  # for LangSmith, which changes nothing about the run
)


def options_in(body: Mapping[str, Any], assistant_id: str | None = None) -> Options:
    """All that a body asks of a run, direct or in the background, beyond its input, context and answers."""
    config = field(body, "config", dict) or {}
    labels = RunLabels(
        assistant_id=assistant_id,
        metadata={**metadata_of(config), **metadata_of(body)},
        tags=strings(config, "tags"),
        run_name=field(config, "run_name", str),
    )
    stream = {
        "modes": modes_in(body),
        "subgraphs": bool(field(body, "stream_subgraphs", bool)),
        "resumable": bool(field(body, "stream_resumable", bool)),
    }
    return Options(checkpoint_id=fork_in(body), most_steps=most_steps_in(body), labels=labels, stream=stream)


def resume_in(body: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The command, if the run is a resume."""
    command = field(body, "command", dict) or {}
    only(command, "resume", within="command.")
    if "resume" not in command:
        return None
    if body.get("input"):
        raise invalid("A run has `input` or `command.resume`, not both.")
    return command


def answers_in(thread: Thread, command: Mapping[str, Any]) -> Answers:
    if not thread.waiting:
        return []  # which the runner refuses
    ids = {each["resumeKey"]: each["interruptId"] for each in thread.waiting}
    named = command["resume"] if isinstance(command["resume"], dict) else {}
    if any(_INTERRUPT_ID.fullmatch(key) and key not in ids for key in named):
        raise refusals.wrong_interrupts()
    try:
        payloads = payloads_by_key(thread.waiting, command["resume"])
    except InvalidValues as error:
        raise invalid(f"Invalid resume: {error}.") from None
    return [(ids[key], payload) for key, payload in payloads.items()]


def context_in(body: Mapping[str, Any], thread_id: str) -> dict[str, Any]:
    """`config.configurable` is context by its older name, so `client_context` rules both."""
    config = field(body, "config", dict) or {}
    only(config, "configurable", "tags", "metadata", "run_name", "recursion_limit", within="config.")
    configurable = field(config, "configurable", dict) or {}
    given = {name: value for name, value in configurable.items() if (name, value) != ("thread_id", thread_id)}
    return given | context_of(body)


def most_steps_in(body: Mapping[str, Any]) -> int | None:
    config = field(body, "config", dict) or {}
    return None if config.get("recursion_limit") is None else number(config, "recursion_limit", 1, 1, 2**63)


def fork_in(body: Mapping[str, Any]) -> str | None:
    namespace, id = checkpoint_of(body)
    if namespace:
        raise refusals.not_served("starting from a subgraph's checkpoint")
    return id


def modes_in(body: Mapping[str, Any]) -> list[str]:
    mode = body.get("stream_mode") or "values"
    modes = [mode] if isinstance(mode, str) else strings(body, "stream_mode")
    if unserved := [each for each in modes if each not in MODES]:
        raise refusals.not_served(f"the stream mode `{unserved[0][:100]}`")
    return modes


def cancels_in(body: Mapping[str, Any]) -> bool:
    return choice(body, "on_disconnect", "continue", "cancel") == "cancel"


def creates_in(body: Mapping[str, Any], path: Mapping[str, str]) -> bool:
    """Whether the run may make its thread. One whose path names none always does."""
    return choice(body, "if_not_exists", "reject", "create") == "create" or "id" not in path


def unserved_when_busy(strategy: str) -> RequestError:
    unless = " with background runs off" if strategy == "enqueue" else ""
    return refusals.not_served(f"`multitask_strategy: {strategy}`{unless}, and the thread is busy")
