"""Puts each file's content in place of its `b4_file` part, for one request. The history keeps the part."""

import base64
import codecs
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from ..api.files import FileInfo, Files
from .media import text_block
from .model import Model

FILE_PART = "b4_file"
MAX_SHOWN_BYTES = 32 * 2**20  # in one request, the newest first

_Block = dict[str, Any]

# The content tells the type, because providers refuse a file that is not what it is said to be.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}
# Python has these codecs too, and the first two take quadratic time.
_NOT_CHARSETS = ("punycode", "idna", "unicode-escape", "raw-unicode-escape")


def normalize_name(name: str) -> str:
    """macOS gives `é` as two code points, and other systems as one."""
    return unicodedata.normalize("NFC", name)


async def show_files(
    messages: Sequence[BaseMessage], files: Files | None, model: Model
) -> list[Sequence[BaseMessage]]:
    """The forms of the request to try in turn, for as long as the provider refuses them.

    The first has every file. Then come only the newest message's, then only the texts, and then none.
    """
    places = [
        (at, index, part)
        for at, message in enumerate(messages)
        if not isinstance(message.content, str)
        for index, part in enumerate(message.content)
        if isinstance(part, dict) and part.get("type") == FILE_PART
    ]
    if not places:
        return [messages]
    stored = {each.name: each for each in await files.list()} if files else {}
    shown: dict[tuple[int, int], _Block] = {}
    refused: dict[tuple[int, int], _Block] = {}  # the note that would stand in for each file's content
    room = MAX_SHOWN_BYTES
    for at, index, part in reversed(places):
        name = normalize_name(str(part.get("name")))
        block = _note(name, "is not among the thread's files")
        if (info := stored.get(name)) and info.size > room:
            block = _note(name, "is left out here, to keep the request small")
        elif info and files:
            room -= info.size
            try:
                block = _block(info, await files.read(name), model, number=len(places) - len(shown))
                refused[at, index] = _note(name, "cannot be shown, because the model refused it")
            except FileNotFoundError:
                room += info.size
        shown[at, index] = block
    newest = max((at for at, _ in refused), default=None)
    older = {place: note for place, note in refused.items() if place[0] != newest}
    media = {place: note for place, note in refused.items() if shown[place]["type"] != "text"}
    forms = {frozenset(notes): notes for notes in ({}, older, media, refused)}  # each is tried once
    return [_replaced(messages, shown | notes) for notes in forms.values()]


def _block(info: FileInfo, data: bytes, model: Model, number: int) -> _Block:
    mime_type = next((name for name, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)
    if mime_type is None and (text := _text(data, info.content_type)) is not None:
        return text_block(f"[The file {info.name!r}:]\n{text}\n[The end of {info.name!r}.]")
    if mime_type is None or not model.takes("image" if mime_type.startswith("image/") else "pdf"):
        described = f"({mime_type or info.content_type.partition(';')[0]}, {info.size:,} bytes)"
        return _note(info.name, f"{described} is attached, but the model cannot read that type")
    block = {"type": "image", "base64": base64.b64encode(data).decode(), "mime_type": mime_type}
    if mime_type == "application/pdf":
        # OpenAI needs a name. Bedrock takes few characters in one, and no name twice.
        name = {"name": f"file {number}"} if model.provider_id == "bedrock" else {"filename": info.name}
        block |= {"type": "file", **name}
    return block


def _text(data: bytes, content_type: str) -> str | None:
    stated = re.search(r'charset="?([\w-]+)', content_type, re.IGNORECASE)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encodings = ["utf-16" if is_utf16 else "utf-8-sig", *(stated.groups() if stated else ())]
    if content_type.startswith("text/"):
        encodings.append("cp1252")  # as Excel saves a CSV file
    for encoding in encodings:
        try:
            if codecs.lookup(encoding).name in _NOT_CHARSETS:
                continue
            text = data.decode(encoding)
            text.encode()  # some codecs give lone surrogates, which no request can hold
        except (ValueError, LookupError):
            continue
        if "\0" not in text:
            return text
    return None


def _note(name: str, what: str) -> _Block:
    return text_block(f"[The file {name!r} {what}.]")


def _replaced(messages: Sequence[BaseMessage], blocks: Mapping[tuple[int, int], _Block]) -> list[BaseMessage]:
    """An image's block has no name, and the model needs that for its tools.

    So a message of its own gives the names, which leaves the user's words as they were written.
    """
    changed: list[BaseMessage] = []
    with_files = {at for at, _ in blocks}
    for at, message in enumerate(messages):
        if at in with_files:
            parts: list[Any] = [*message.content]
            content = [blocks.get((at, index), part) for index, part in enumerate(parts)]
            pairs = zip(parts, content, strict=True)
            names = [repr(part["name"]) for part, now in pairs if now is not part and now["type"] != "text"]
            if names and message.type == "human":
                changed.append(HumanMessage(f"[Files attached to the next message: {', '.join(names)}.]"))
            message = message.model_copy(update={"content": content})
        changed.append(message)
    return changed
