"""Has Ollama refuse a prompt that is too long, as other providers do, so that the window can be fitted."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar

_Chat = TypeVar("_Chat")


def without_truncation(chat: _Chat) -> _Chat:
    """A copy whose requests say `truncate: false`. Otherwise the server cuts the prompt and tells nobody.

    The server has that field from version 0.12.6, but neither LangChain nor Ollama's SDK can send it.
    """
    changed = copy.copy(chat)
    for name in ("_client", "_async_client"):
        client: Any = copy.copy(getattr(chat, name, None))
        if hasattr(client, "_request"):  # a stand-in has no such client
            client._request = functools.partial(_send_whole, client._request)
            setattr(changed, name, client)
    return changed


def _send_whole(send: Callable[..., Any], *arguments: Any, json: dict[str, Any], **options: Any) -> Any:
    return send(*arguments, json={**json, "truncate": False}, **options)
