"""Chooses what to send of a conversation that is over its budget."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, groupby

from langchain_core.messages import BaseMessage, HumanMessage

from .sizes import cut_message, size_of

_GAP = HumanMessage(
    "[Earlier messages are left out, to fit the context window. That may include your first steps "
    "on the next message. Do not guess what they said.]",
    id=None,
)
_LEAST = 400  # bytes; no message is cut to less
_STEPS = 3  # the cut moves by a third of the room at a time


def trim(messages: Sequence[BaseMessage], budget: int) -> Sequence[BaseMessage]:
    """At most `budget` bytes of them, or else the least that is worth sending.

    That is the system prompt and the user's request, both whole, and the latest round of calls.
    """
    sizes = [*map(size_of, messages)]
    if sum(sizes) <= budget:
        return messages
    # What a client sent has an id. The agent's own system prompt is given `id=None`, to tell it apart.
    start = int(messages[0].type == "system" and messages[0].id is None)
    room = budget - sum(sizes[:start]) - size_of(_GAP)
    body, sizes = messages[start:], sizes[start:]
    largest = max(room // 2, _LEAST)
    while True:
        kept, has_gap = _newest(body, sizes, room, largest)
        if largest == _LEAST or sum(map(size_of, kept)) <= room:
            break
        largest = max(largest * 2 // 3, _LEAST)
    if has_gap:
        kept.insert(next(at for at, each in enumerate(kept) if each.type != "system"), _GAP)
    return [*messages[:start], *kept]


def _newest(
    messages: Sequence[BaseMessage], whole: Sequence[int], room: int, largest: int
) -> tuple[list[BaseMessage], bool]:
    """The messages from a cut onward, none but the request over `largest`, and whether any are dropped."""
    asked = [at for at, each in enumerate(messages) if each.type == "human" and not _is_context(each)]
    # A correction that the runtime adds has no id, and is not the user's request.
    request = next((at for at in reversed(asked) if messages[at].id), asked[-1] if asked else -1)
    sizes = [size if at == request else min(size, largest) for at, size in enumerate(whole)]
    for is_result, group in groupby(range(len(messages)), lambda at: messages[at].type == "tool"):
        # A round's results stay or go together, so together they may take no more than one message.
        results = [*group] if is_result else []
        if sum(sizes[at] for at in results) > largest:
            for at in results:
                sizes[at] = min(sizes[at], max(largest // len(results), _LEAST))
    before = [0, *accumulate(sizes)]
    # A cut is never before a result, which would part it from its call.
    cuts = [at for at, each in enumerate(messages) if each.type in ("human", "ai") and not _is_context(each)]
    cuts = [0, *(at for at in cuts[1:] if at <= request or messages[at].type == "ai")]
    offsets = [before[at] for at in cuts]
    instructions = [at for at, each in enumerate(messages) if each.type == "system" or _is_context(each)]

    def held(cut: int) -> list[int]:
        """What stays from before the cut: the request of the turn that it falls in, and instructions."""
        opener = [request] if 0 <= request < cut else asked[: bisect_left(asked, cut + 1)][-1:]
        distinct, spare = {}, max(room // 4, _LEAST)
        for at in reversed(instructions[: bisect_left(instructions, cut)]):
            if sizes[at] <= spare and (text := messages[at].text) not in distinct:
                distinct[text] = at
                spare -= sizes[at]
        return sorted(at for at in (*distinct.values(), *opener) if at < cut)

    # Steps are counted from the conversation's start, so a cut stays put while messages are added,
    # on every replica, and the provider's cache of the prefix keeps hitting.
    step = max(room // _STEPS, _LEAST)
    offset = max(0, -((room - before[-1]) // step) * step)
    while True:
        cut = cuts[min(bisect_left(offsets, offset), len(cuts) - 1)]
        places = [*held(cut), *range(cut, len(messages))]
        if cut == cuts[-1] or sum(sizes[at] for at in places) <= room:
            break
        offset = (before[cut] // step + 1) * step
    kept = [messages[at] if sizes[at] == whole[at] else cut_message(messages[at], sizes[at]) for at in places]
    return kept, len(kept) < len(messages)


def latest_request(messages: Sequence[BaseMessage]) -> BaseMessage | None:
    asked = (
        each for each in reversed(messages) if each.type == "human" and each.id and not _is_context(each)
    )
    return next(asked, None)


def _is_context(message: BaseMessage) -> bool:
    return "b4_context" in message.additional_kwargs
