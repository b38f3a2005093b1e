"""Estimates the size of a message, and cuts one down. Sizes are bytes of UTF-8, which need no tokenizer."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

BYTES_PER_TOKEN = 4

_FRAME = 16  # a message's role and delimiters
_MEDIA = frozenset({"image", "image_url", "audio", "input_audio", "video", "file", "document", "media"})
_LEAST_MEDIA = 1000 * BYTES_PER_TOKEN
_ENCODED_PER_BYTE = 100  # providers count pixels and pages, which take far fewer tokens than their base64
_CALLS = frozenset({"tool_use", "tool_call", "function_call"})  # these repeat `tool_calls`
_CUT = "\n[... {:,} characters are left out here, to fit the context window ...]\n"
_NO_MEDIA = "[An attachment is left out here, to fit the context window.]"


def size_of(message: BaseMessage) -> int:
    content = message.content
    size = _FRAME + (text_size(content) if isinstance(content, str) else sum(map(_block_size, content)))
    if message.type == "ai":
        for call in getattr(message, "tool_calls", ()):
            size += _FRAME + len(call["name"]) + text_size(str(call["args"]))
    return size


def text_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def cut_text(text: str, size: int) -> str:
    """Its start and its end, around a note. The note alone may be over a very small `size`."""
    if text_size(text) <= size:
        return text
    data, kept = text.encode(errors="replace"), max(0, size - len(_CUT.format(len(text))))
    head = data[: kept - kept // 4].decode(errors="ignore")
    tail = data[len(data) - kept // 4 :].decode(errors="ignore")
    return head + _CUT.format(len(text) - len(head) - len(tail)) + tail


def cut_message(message: BaseMessage, size: int) -> BaseMessage:
    """A copy of about that size, which says what it lacks."""
    room = size - _FRAME
    if isinstance(message, AIMessage):
        # A new message, since integrations keep copies of the calls in the content and beside it.
        share = room // (len(message.tool_calls) + 1)
        calls = [{**call, "args": _cut_arguments(call["args"], share)} for call in message.tool_calls]
        extras = {
            name: value
            for name, value in message.additional_kwargs.items()
            if name not in ("tool_calls", "function_call")
        }
        said = cut_text(message.text, share)
        return AIMessage(said, id=message.id, tool_calls=calls, additional_kwargs=extras)
    if isinstance(message.content, str):
        return message.model_copy(update={"content": cut_text(message.content, room)})
    media, texts = [], []
    for block in message.content:
        if (text := _text_of(block)) is not None:
            texts.append(text)
        elif _block_size(block) <= room // 2:
            media.append(block)
            room -= _block_size(block)
        else:
            texts.append(_NO_MEDIA)
    text = cut_text("\n".join(texts), room)
    blocks = [{"type": "text", "text": text}] if text else []
    return message.model_copy(update={"content": [*blocks, *media] if media else text})


def media_sizes(message: BaseMessage) -> list[int]:
    """The encoded bytes of each attachment, by which a limit on a request's body goes."""
    blocks = () if isinstance(message.content, str) else message.content
    return [_length(each) for each in blocks if isinstance(each, dict) and each.get("type") in _MEDIA]


def without_media(message: BaseMessage, largest: int) -> BaseMessage:
    """With a note in place of each attachment of more encoded bytes than that."""
    if max(media_sizes(message), default=0) <= largest:
        return message
    note = {"type": "text", "text": _NO_MEDIA}
    is_large = (
        isinstance(each, dict) and each.get("type") in _MEDIA and _length(each) > largest
        for each in message.content
    )
    return message.model_copy(
        update={
            "content": [note if drop else each for each, drop in zip(message.content, is_large, strict=True)]
        }
    )


def _cut_arguments(arguments: dict[str, Any], size: int) -> dict[str, Any]:
    share = size // max(1, len(arguments))
    return {
        name: value if text_size(str(value)) <= share else cut_text(str(value), share)
        for name, value in arguments.items()
    }


def _text_of(block: str | dict[str, Any]) -> str | None:
    text = block if isinstance(block, str) else block.get("text")
    return text if isinstance(text, str) else None


def _block_size(block: str | dict[str, Any]) -> int:
    if (text := _text_of(block)) is not None:
        return text_size(text)
    assert isinstance(block, dict)
    if block.get("type") in _MEDIA:
        return max(_LEAST_MEDIA, _length(block) // _ENCODED_PER_BYTE)
    return 0 if block.get("type") in _CALLS else _length(block)


def _length(value: Any) -> int:
    if isinstance(value, dict):
        value = [*value.values()]
    if isinstance(value, list):
        return sum(map(_length, value))
    return len(value) if isinstance(value, str | bytes) else 1
