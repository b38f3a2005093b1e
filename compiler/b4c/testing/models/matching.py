"""Which fixture answers a request, and why none does."""

import json
import os
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from b4run.errors import redact

from .fixture import Fixture, Match
from .request import SUMMARY_PROMPT, ModelRequest

_SHOWN = 300  # characters of a value


class _Condition(NamedTuple):
    name: str
    asked: Any
    wanted: Any
    holds: bool


def choose(fixtures: Sequence[Fixture], uses: Mapping[int, int], request: ModelRequest) -> int | None:
    """The index of the most specific match. Equal ones take turns, in their order."""
    fitting = [at for at, each in enumerate(fixtures) if all(one.holds for one in _conditions(each, request))]
    # A file may count `turnIndex` from the start of the thread, or from the start of each turn.
    start = request.turn_index - request.step
    restarting = {each.match.user_message for each in fixtures if each.match.turn_index == 0}

    def rank(at: int) -> tuple[int, ...]:
        match = fixtures[at].match
        per_turn = match.user_message in restarting and not _opens_turn(fixtures, match, start)
        position = request.step if per_turn else request.turn_index
        return (
            -len(match.user_message or ""),
            -sum(each is not None for each in (match.system_message, match.model, match.tool_name)),
            0 if match.turn_index is None else abs(match.turn_index - position),
            all(each is None for each in (match.step, match.turn_index, match.has_tool_result)),
            uses.get(at, 0),
        )

    return min(fitting, key=rank, default=None)


def explain_miss(fixtures: Sequence[Fixture], request: ModelRequest) -> str:
    lines = [f"No fixture matches this request to {request.model}. Replay never calls a provider."]
    if not fixtures:
        lines += [f"  userMessage: {_show(request.user_message)}", f"  step: {request.step}"]
        lines.append("There are no fixtures. Give some with script() or a fixture file, or record them.")
    else:
        at = min(range(len(fixtures)), key=lambda at: _distance(fixtures[at], request))
        rows = [("", "request", f"nearest fixture ({at + 1} of {len(fixtures)})", "")]
        rows += [
            (each.name, _show(each.asked), _show(each.wanted), "" if each.holds else "<- differs")
            for each in _conditions(fixtures[at], request)
            if each.wanted is not None or not each.holds or each.name in ("userMessage", "step")
        ]
        width = min(60, max(len(row[1]) for row in rows))
        lines += [f"  {a:<13}  {b:<{width}}  {c}  {d}".rstrip() for a, b, c, d in rows]
        lines.append(f"  That fixture answers: {_show(fixtures[at].to_json()['response'])}")
    if request.has_tool_result:
        lines.append(f"  The request ends with: {_show(request.messages[-1].text)}")
    if request.is_summary:
        lines.append("This is the summarizer. Answer it with script().summarizes(text).")
    return "\n".join(lines)


def _opens_turn(fixtures: Sequence[Fixture], match: Match, start: int) -> bool:
    return any(
        (each.match.user_message, each.match.turn_index) == (match.user_message, start)
        and not each.match.has_tool_result
        for each in fixtures
    )


def _conditions(fixture: Fixture, request: ModelRequest) -> list[_Condition]:
    def contains(name: str, asked: str, wanted: str | None) -> _Condition:
        # A recording has the secrets taken out.
        holds = wanted is None or wanted in asked or ("[redacted]" in wanted and wanted in redact(asked))
        return _Condition(name, asked, wanted, holds)

    def equals(name: str, asked: object, wanted: object) -> _Condition:
        return _Condition(name, asked, wanted, wanted is None or wanted == asked)

    match = fixture.match
    system = contains("systemMessage", request.system_prompt, match.system_message)
    if request.is_summary and match.system_message is None:  # it quotes every turn, and would match them all
        system = system._replace(holds=False)
    return [
        contains("userMessage", request.user_message, match.user_message),
        system,
        contains("model", request.model, match.model),
        _Condition("toolName", request.tools, match.tool_name, match.tool_name in (None, *request.tools)),
        equals("hasToolResult", request.has_tool_result, match.has_tool_result),
        equals("step", request.step, match.step),
        _Condition("turnIndex", request.turn_index, match.turn_index, _is_its_turn(fixture, request)),
    ]


def _is_its_turn(fixture: Fixture, request: ModelRequest) -> bool:
    wanted = fixture.match.turn_index
    if wanted in (None, request.turn_index):
        return True
    if os.environ.get("B4_STRICT_TURN_INDEX", "").strip().lower() not in ("", "0", "false"):
        return False
    # Otherwise it only ranks, except that a tool call past its place would be made again without end.
    return wanted == request.step or not (fixture.response.tool_calls and request.has_tool_result)


def _distance(fixture: Fixture, request: ModelRequest) -> tuple[float, ...]:
    user, *others = _conditions(fixture, request)
    likeness = 0.5 if user.wanted is None else 1.0  # a close text says more than none
    if not user.holds:
        likeness = SequenceMatcher(None, user.asked[:_SHOWN].lower(), user.wanted[:_SHOWN].lower()).ratio()
    other_role = (fixture.match.system_message == SUMMARY_PROMPT) != request.is_summary
    faults = sum(not each.holds for each in others)
    return other_role, -likeness, faults, abs((fixture.match.step or 0) - request.step)


def _show(value: object) -> str:
    text = "(any)" if value is None else redact(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= _SHOWN else f"{text[: _SHOWN // 2]} ... {text[-_SHOWN // 2 :]}"
