"""Reads the body of a request for a run."""

import re
from collections.abc import Mapping
from typing import Any

from ...api.config import Config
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
_MOST_DELAY = 366 * 24 * 3600
SERVED = (
    *("assistant_id", "input", "command", "config", "context", "metadata", "checkpoint", "checkpoint_id"),
    *("stream_mode", "stream_subgraphs", "stream_resumable", "multitask_strategy", "if_not_exists"),
    *("on_disconnect", "on_completion", "interrupt_before", "interrupt_after", "after_seconds", "webhook"),
    *("durability", "checkpoint_during", "strict_resume"),  # every run is as durable and strict as these ask
    "raise_error",  # which the client acts on, though version 0.2 of the Python SDK also sends it
    *("feedback_keys", "langsmith_tracer"),  # for LangSmith, which changes nothing about the run
)


def options_in(body: Mapping[str, Any], settings: Config, assistant_id: str | None = None) -> Options:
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
    breakpoints = {
        name: "*" if body[name] == "*" else strings(body, name)
        for name in ("interrupt_before", "interrupt_after")
        if body.get(name)
    }
    delay = body.get("after_seconds") or 0
    if type(delay) not in (int, float) or not 0 <= delay <= _MOST_DELAY:
        raise invalid(f"`after_seconds` must be a number from 0 to {_MOST_DELAY}.")
    return Options(
        checkpoint_id=fork_in(body),
        most_steps=most_steps_in(body),
        labels=labels,
        stream=stream,
        command=_changes_in(body),
        breakpoints=breakpoints or None,
        after_seconds=delay,
        webhook=_webhook_in(body, settings),
    )


def _webhook_in(body: Mapping[str, Any], settings: Config) -> str | None:
    if not (url := field(body, "webhook", str)):
        return None
    if not (prefixes := [each["url_prefix"] for each in settings.webhooks or () if "url_prefix" in each]):
        raise refusals.not_served("a run's `webhook`, unless `Config(webhooks=...)` lists a `url_prefix`")
    from ...contract.webhooks import is_under

    if not any(is_under(url, each) for each in prefixes):
        message = (
            "`webhook` must be a whole URL under a `url_prefix` of the server's, with no user name or `..`."
        )
        raise RequestError(422, "webhook_not_allowed", message)
    return str(url)


def _changes_in(body: Mapping[str, Any]) -> dict[str, Any] | None:
    """The command's `update` and `goto`, in the form of `Options.command`."""
    command = field(body, "command", dict) or {}
    update, goto = command.get("update") or {}, command.get("goto") or []
    goto = goto if isinstance(goto, list) else [goto]
    if not (update or goto):
        return None
    if body.get("input"):
        raise invalid("A run has `input` or `command`, not both.")
    if any(isinstance(each, dict) for each in goto):
        raise refusals.not_served("a `Send` in `command.goto`")
    if isinstance(update, list):
        pairs = [each for each in update if isinstance(each, list) and len(each) == 2]
        named = {name: value for name, value in pairs if isinstance(name, str)}
        update = named if len(named) == len(update) else None
    if not isinstance(update, dict):
        raise invalid("`command.update` must be an object, or pairs that each have another key.")
    return {"update": update, "goto": strings({"command.goto": goto}, "command.goto")}


def resume_in(body: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The command, if the run is a resume."""
    command = field(body, "command", dict) or {}
    only(command, "resume", "update", "goto", within="command.")
    if "resume" not in command or (command["resume"] is None and _changes_in(body)):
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
    given.pop("__event_streaming_v2", None)  # a switch of LangGraph's own server, which is not for the graph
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
