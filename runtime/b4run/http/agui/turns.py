"""Works out what a request asks of an agent or a graph: a new turn, an edit, or the same turn again."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ag_ui import core
from langchain_core.messages import AIMessage, ToolMessage

from ...errors import InvalidValues, RequestError
from ...models.reply import result_event
from ...routes.params import known_params
from ...runs import Runner
from ...stores import Thread
from ...support.compat import Overwrite
from ...support.jsonable import jsonable
from . import inbound, stored
from .client_tools import read_results
from .matching import MessageMatch, Said, digest, match, said


class Turn(NamedTuple):
    input: Any = None  # None continues an unfinished run
    checkpoint_id: str | None = None  # for an edit
    is_retry: bool = False
    answer: Sequence[Any] = ()  # for a retry: the messages that its turn has produced so far
    output: Mapping[str, Any] | None = None  # for a retry of a turn that has ended, which needs no run
    results: Sequence[Mapping[str, Any]] = ()  # of the client's tools, for a run that continues


async def read_turn(runner: Runner, thread: Thread, key: str, given: core.RunAgentInput) -> Turn:
    route = runner.programs[key].route
    values = await stored.values_of(runner, thread, key) if thread.routes else {}
    messages, sent = stored.messages_in(values), inbound.user_messages(given)
    _check_ids(given, messages)
    asked = await _asked(runner, thread, values)
    found = await _match(runner, thread, sent, asked)
    state, props = inbound.fields(given)
    if found.missed and state:
        newer = await _changed_since(runner, thread, key, found.missed, values)
        state = {name: value for name, value in state.items() if name in route.params or name not in newer}
    fields = {**state, **props}
    digests = {name: digest(value) for name, value in fields.items()}
    # What the last turn's request had too. A client that missed that run's end still holds those values.
    earlier: Mapping[str, str] = next((each.mark["fields"] for each in reversed(asked) if each.mark), {})
    stale = {name for name in fields if earlier.get(name) == digests[name]}
    params = known_params(route, fields, thread.params)
    # The gates judged the request's route and parameters, so only work that has the same may go on.
    is_same = thread.route == key and params == known_params(route, {}, thread.params)

    results = [] if found.replaced else read_results(route, thread, messages, given)

    if found.repeated and is_same and (thread.unfinished or not results):
        answer, is_last = _answer_to(found.repeated, messages)
        changes = {name for name in fields.keys() - stale if not _holds(values, name, fields[name])}
        if not (is_last and sent[-1].is_answered and not thread.unfinished and changes - params.keys()):
            output = await stored.output_of(runner, thread, key, values)
            ended = None if is_last and thread.unfinished else output
            shown = answer if "messages" in output else ()
            return Turn(is_retry=True, answer=shown, output=ended, results=results)

    new, fork = list(found.new), None
    if found.replaced:
        if not (origin := await stored.origin_of(runner, thread, found.replaced.id)):
            why = "The thread has no checkpoint from before the edited message. Start a new thread."
            raise RequestError(409, "replay_refused", why)
        new, fork = [*origin.earlier, *new], origin.checkpoint_id
        # A client sends its last snapshot back, which has what the dropped turns wrote.
        echoed = {name for name in state if _holds(values, name, state[name])}
        echoed |= stale & state.keys() & values.keys() if thread.unfinished else set()
        state = {name: value for name, value in state.items() if name not in echoed}
        state |= {name: value for name, value in origin.state.items() if name in echoed}
        values = await stored.values_of(runner, thread, key, fork)
    elif thread.unfinished:
        state = {name: value for name, value in state.items() if name not in stale or name not in values}
    input: dict[str, Any] = {
        name: Overwrite(value)
        for name, value in state.items()
        if not (
            name in route.params or _holds(values, name, value) or stored.is_conversation(values.get(name))
        )
    }
    if not (new or input or props) and (is_same or not fields) and (thread.unfinished or not results):
        return Turn(None if thread.unfinished or not fields else {}, results=results)
    replaced = sorted(input.keys() - props.keys())
    input |= {name: fields[name] for name in fields if name in props or name in route.params}
    if new or results:
        input["messages"] = [*results, *(each.as_input(digests, replaced) for each in new)]
    return Turn(input, fork)


async def _asked(runner: Runner, thread: Thread, values: Any) -> list[Said]:
    """With the last turn's messages, even if the app has since put a summary in their place."""
    asked = stored.users_in(values)
    if not thread.routes or any(each.mark for each in asked):
        return asked
    last = await stored.last_input(runner, thread)
    gone = {each.id: each for each in last[1] if each.mark} if last and "messages" in values else {}
    return [*(gone.pop(each.id, each) for each in asked), *gone.values()]


async def _match(runner: Runner, thread: Thread, sent: Sequence[Said], asked: Sequence[Said]) -> MessageMatch:
    found = match(sent, asked, thread.unfinished)
    old = found.replaced
    # The app may have replaced the message with one of its own, as redaction does.
    if old and not old.mark and (origin := await stored.origin_of(runner, thread, old.id)):
        return match(sent, [origin.message if each is old else each for each in asked], thread.unfinished)
    return found


async def _changed_since(
    runner: Runner, thread: Thread, key: str, missed: Said, values: Mapping[str, Any]
) -> set[str]:
    """The fields that were written in turns which the client has missed, so its copies are out of date."""
    origin = await stored.origin_of(runner, thread, missed.id)
    before = await stored.values_of(runner, thread, key, origin.checkpoint_id) if origin else {}
    return {
        name
        for name, value in values.items()
        if name != "messages" and not _holds(before, name, jsonable(value, lenient=True))
    }


def _check_ids(given: core.RunAgentInput, messages: Sequence[Any]) -> None:
    """A reducer would let a user message overwrite any other that has its id."""
    taken = {getattr(each, "id", None) for each in messages if not said(each)}
    for at, each in enumerate(given.messages):
        if each.role == "user":
            if not each.id or each.id in taken:
                why = "Must be an id that no other message has"
                raise inbound.invalid(InvalidValues([(f"messages.{at}.id", why)]))
            taken.add(each.id)


def _holds(values: Mapping[str, Any], name: str, value: Any) -> bool:
    return name in values and jsonable(values[name], lenient=True) == value


def _answer_to(asked: Said, messages: Sequence[Any]) -> tuple[Sequence[Any], bool]:
    """The messages of its turn, and whether that is the thread's last."""
    users = [(at, user) for at, each in enumerate(messages) if (user := said(each))]
    start = max((at + 1 for at, user in users if user.id == asked.id), default=0)
    end = next((at for at, user in users if at >= start and user.mark), None)
    return messages[start:end], end is None


def missed_events(
    given: core.RunAgentInput, answer: Sequence[Any], hidden_tools: Collection[str]
) -> Iterator[tuple[str, Any]]:
    """For a retry: the stored part of the turn as a run's events, without those that the client has."""
    has = list(itertools.takewhile(lambda each: each.role != "user", reversed(given.messages)))
    texts = {each.content for each in has if each.role == "assistant"}
    skipped = {each.tool_call_id for each in has if each.role == "tool"}
    for message in answer:
        if isinstance(message, AIMessage):
            if (text := str(message.text)) and text not in texts:
                yield "chunk", text
                yield "message_end", None
            for call in message.tool_calls:
                if call["name"] in hidden_tools:
                    skipped.add(call["id"] or "")
                elif call["id"] not in skipped:
                    input = jsonable(call["args"], lenient=True)
                    yield "tool_call", {"id": call["id"], "name": call["name"], "input": input}
        elif isinstance(message, ToolMessage) and message.tool_call_id not in skipped:
            yield "tool_result", jsonable(result_event(message), lenient=True)
