"""A run's events so far, for a viewer who joins late. Most runs have none, so adding one does little."""

from dataclasses import dataclass
from typing import Any

from ..support.jsonable import dumps, jsonable

DIGEST_BYTES = 2 * 2**20
_ENTRY_OVERHEAD = 40  # about what wraps an event's data

# The events that are pieces of one text, and the field that holds the piece. None if the data is the piece.
DELTAS = {
    "chunk": None,
    "reasoning": None,
    "tool_call_args": "delta",
    "subagent.token": "data",
    "subagent.reasoning": "data",
    "subagent.tool_call_args": "delta",
}

_Answer = tuple[str | None, str | None]  # the `task` call if it is a subagent's, and the message's id


@dataclass(slots=True)
class _Text:
    name: str
    answer: _Answer
    tool_call: str | None
    first: Any  # the first piece's event data
    pieces: list[str]
    size: int = 0

    def entry(self) -> bytes:
        field, text = DELTAS[self.name], "".join(self.pieces)
        return _entry(self.name, dumps(jsonable({**self.first, field: text} if field else text)))


class Digest:
    def __init__(self) -> None:
        self._entries: list[_Text | bytes] | None = []  # None once it has overflowed
        self._growing: dict[str | None, _Text] = {}  # by `task` call, since subagents speak at once
        self._shown: set[_Answer] = set()
        self._size = 0

    def add(self, name: str, data: Any, json: bytes) -> None:
        """Any event but a delta. It is kept as JSON, because the app may change `data` afterwards."""
        if self._entries is not None:
            self._growing.pop(data["call_id"] if name.startswith("subagent.") else None, None)
            self._entries.append(_entry(name, json))
            self._grow(len(json) + _ENTRY_OVERHEAD)

    def add_delta(self, name: str, data: Any, message_id: str | None) -> None:
        if self._entries is None:
            return
        field = DELTAS[name]
        piece, tool_call = (data[field], data.get("id")) if field else (data, None)
        answer = _answer(data, message_id)
        size = len(piece) if piece.isascii() else len(piece.encode(errors="replace"))
        text = self._growing.get(answer[0])
        if text and text.name == name and text.answer == answer and text.tool_call == tool_call:
            text.pieces.append(piece)
        else:
            text = self._growing[answer[0]] = _Text(name, answer, tool_call, data, [piece])
            self._entries.append(text)
            size += _ENTRY_OVERHEAD * (len(data) if field else 1)
        text.size += size
        self._grow(size)

    def withdraw(self, data: Any, message_id: str | None) -> bool:
        """Forgets the deltas of a model's failed attempt. False if a viewer has been shown some."""
        answer = _answer(data, message_id)
        if answer in self._shown:
            return False
        self._growing.pop(answer[0], None)
        if self._entries:
            kept: list[_Text | bytes] = []
            for each in self._entries:
                if isinstance(each, _Text) and each.answer == answer:
                    self._size -= each.size
                else:
                    kept.append(each)
            self._entries = kept
        return True

    def show(self) -> bytes | None:
        """A JSON array of `{type, data}`, or None if there was too much to keep."""
        if self._entries is None:
            return None
        self._shown.update(each.answer for each in self._entries if isinstance(each, _Text))
        return b"[%b]" % b",".join(
            each.entry() if isinstance(each, _Text) else each for each in self._entries
        )

    def drop(self) -> None:
        self._entries = None
        self._growing.clear()

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > DIGEST_BYTES:
            self.drop()


def _answer(data: Any, message_id: str | None) -> _Answer:
    return (None, message_id) if isinstance(data, str) else (data.get("call_id"), data["messageId"])


def _entry(name: str, json: bytes) -> bytes:
    return b'{"type":"%b","data":%b}' % (name.encode(), json)
