"""Has Ollama refuse a prompt that is too long, as other providers do, so that the window can be fitted."""

import copy
from typing import Any


def without_truncation(chat: Any) -> Any:
    """A copy whose requests say `truncate: false`. Otherwise the server cuts the prompt and tells nobody.

    The server has that field from version 0.12.6, but neither LangChain nor Ollama's SDK can send it.
    """
    if not (send := getattr(getattr(chat, "_async_client", None), "_request", None)):
        return chat  # a class of the app's own

    def request(*arguments: Any, json: dict[str, Any], **options: Any) -> Any:
        return send(*arguments, json={**json, "truncate": False}, **options)

    changed = chat.model_copy()
    changed._async_client = copy.copy(chat._async_client)
    changed._async_client._request = request
    return changed
