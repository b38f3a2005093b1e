"""Makes the SDK's `get_client()` with no URL call this app, as it calls LangGraph's server from inside."""

import functools
import sys
from typing import Any

import httpx
import langgraph_sdk
from langgraph_sdk.client import LangGraphClient

from .transport import ORIGIN, InProcessTransport


@functools.cache
def connect_sdk() -> None:
    """Call it before the app is imported, since a module may make its client then.

    The SDK's own way imports LangGraph's server if that is installed, and otherwise cannot stream.
    """
    original = langgraph_sdk.get_client

    @functools.wraps(original)
    def get_client(*, url: str | None = None, **options: Any) -> LangGraphClient:
        if url is not None:
            return original(url=url, **options)
        key = options.get("api_key")
        headers = {**(options.get("headers") or {}), **({"x-api-key": key} if isinstance(key, str) else {})}
        return LangGraphClient(
            httpx.AsyncClient(base_url=f"{ORIGIN}/langgraph", transport=InProcessTransport(), headers=headers)
        )

    for module in list(sys.modules.values()):  # the SDK's own, and any that has imported the name
        if getattr(module, "__dict__", {}).get("get_client") is original:
            vars(module)["get_client"] = get_client
