"""Tells what is new in a client's copy of a conversation. Only its user messages are ever taken."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import HumanMessage

from ...support.jsonable import jsonable

# In the `response_metadata` of a message from this wire: digests of its content and of its request's fields,
# and the names of those that replaced a stored value.
_MARK = "b4_agui"


class Said(NamedTuple):
    """A user message, in a request or in a thread."""

    id: str | None
    content: Any
    mark: Mapping[str, Any] | None = None  # a stored one has it, if its id is an AG-UI client's
    is_answered: bool = False  # in a request, a message of the assistant follows it

    @property
    def digest(self) -> str:
        """Of the content as it was sent, which the app may have rewritten since."""
        return str(self.mark.get("content")) if self.mark else digest(self.content)

    def as_input(self, fields: Mapping[str, str], replaced: Sequence[str]) -> dict[str, Any]:
        mark = {"content": self.digest, "fields": fields, "replaced": replaced}
        return {"role": "user", "content": self.content, "id": self.id, "response_metadata": {_MARK: mark}}


class MessageMatch(NamedTuple):
    new: Sequence[Said]
    replaced: Said | None = None  # the first stored message that the client has edited or asks again
    repeated: Said | None = None  # with nothing new, the stored message that the request ends on
    missed: Said | None = None  # the first stored message that the client lacks, as a second tab can


def digest(value: Any) -> str:
    text = json.dumps(jsonable(value, lenient=True), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def said(message: Any) -> Said | None:
    """None unless it is a user's. A graph with no `add_messages` keeps messages as the dicts that came in."""
    content: Any
    metadata: Any
    if isinstance(message, HumanMessage):
        id, content, metadata = message.id, message.content, message.response_metadata
    elif isinstance(message, dict) and message.get("role") == "user":
        id, content, metadata = message.get("id"), message.get("content"), message.get("response_metadata")
    else:
        return None
    match metadata.get(_MARK) if isinstance(metadata, dict) else None:
        case {"fields": dict()} as mark:
            return Said(id, content, mark)
    return Said(id, content)


def match(sent: Sequence[Said], stored: Sequence[Said], is_unfinished: bool) -> MessageMatch:
    places = {each.id: at for at, each in enumerate(stored) if isinstance(each.id, str)}
    known = [(at, places[each.id]) for at, each in enumerate(sent) if each.id in places]
    for at, place in known:
        # With its answer after it, a message that differs is a copy from before another client's edit.
        may_be_edited = not sent[at].is_answered and (stored[place].mark or at == len(sent) - 1)
        if may_be_edited and stored[place].digest != sent[at].digest:
            return MessageMatch(sent[at:], replaced=stored[place])
    if not (shared := known[-1] if known else _by_content(sent, stored, is_unfinished)):
        return MessageMatch(_unanswered(sent))
    at, place = shared
    first_unseen = place + (stored[place].digest == sent[at].digest)
    # A message with no mark came by another way, such as from the app itself, so no client need have it.
    missed = next((each for each in stored[first_unseen:] if each.mark), None)
    if not (new := sent[at + 1 :]):
        return MessageMatch((), repeated=stored[place], missed=missed)
    if missed is None:
        return MessageMatch(new)
    last = next(each for each in reversed(stored) if each.mark)
    is_repeated = [(each.digest, each.is_answered) for each in new] == [(last.digest, False)]
    if is_repeated and missed is last and first_unseen > place:
        return MessageMatch(new, replaced=last)  # the last question again, for another answer
    return MessageMatch(_unanswered(new), missed=missed)


def _unanswered(sent: Sequence[Said]) -> Sequence[Said]:
    return [each for each in sent if not each.is_answered] or sent[-1:]


def _by_content(sent: Sequence[Said], stored: Sequence[Said], is_unfinished: bool) -> tuple[int, int] | None:
    """The places, in the request and the thread, of the last message whose id the server made."""
    unmarked = [at for at, each in enumerate(stored) if not each.mark]
    if not unmarked:
        return None
    ours, theirs = [each.digest for each in stored], [each.digest for each in sent]
    place = unmarked[-1]
    is_last = place == len(stored) - 1
    # A user may well say the same thing again, so the newest message is old only on more evidence.
    is_retry = theirs == ours[-len(theirs) :] if is_unfinished else len(theirs) > 1 and theirs == ours
    same = [
        at
        for at, each in enumerate(sent)
        if theirs[at] == ours[place] and (each.is_answered or (is_last and (is_retry or at < len(sent) - 1)))
    ][: ours[: place + 1].count(ours[place])]
    return (same[-1], place) if same else None
