"""The HTTP clients that b4c gives to OpenAI's and Anthropic's SDKs, so that it can read their streams."""

import functools
import importlib
import os
import re
import socket
import ssl
import urllib.request
from collections.abc import Mapping
from typing import Any

_SDKS = {"openai": "openai", "azure_openai": "openai", "xai": "openai", "anthropic": "anthropic"}
_CONNECTION_OPTION = re.compile("client|proxy|socket")
_CONNECTION_VARIABLES = ("OPENAI_PROXY", "ANTHROPIC_PROXY", "LANGCHAIN_OPENAI_TCP_")
# As in LangChain's own clients: a model can think in silence for longer than a NAT keeps a connection.
_TCP_OPTIONS = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_SOCKET_OPTIONS = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), value)
    for name, value in (_TCP_OPTIONS | {"TCP_USER_TIMEOUT": 120_000}).items()
    if hasattr(socket, name)
]


def client_options(provider_id: str, model_class: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """For the constructor. Where the app or its host sets up connections, LangChain makes the clients."""
    if provider_id not in _SDKS or "http_async_client" not in model_class.model_fields:
        return {}
    if (
        any(map(_CONNECTION_OPTION.search, options))
        or any(name.startswith(_CONNECTION_VARIABLES) for name in os.environ)
        or urllib.request.getproxies().keys() & {"http", "https", "all"}
    ):
        return {}
    sdk = importlib.import_module(_SDKS[provider_id])
    if not any(cls.__module__.startswith("httpx2") for cls in sdk.DefaultAsyncHttpxClient.__mro__):
        return {}  # an older SDK, on httpx

    import httpx2

    from .text_runs import join_text_runs

    settings: dict[str, Any] = {
        "verify": _ssl_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")),
        "limits": sdk.DEFAULT_CONNECTION_LIMITS,
        "socket_options": [*filter(_is_supported, _SOCKET_OPTIONS)],
    }
    return {
        "http_client": sdk.DefaultHttpxClient(transport=httpx2.HTTPTransport(**settings)),
        "http_async_client": sdk.DefaultAsyncHttpxClient(
            transport=httpx2.AsyncHTTPTransport(**settings), event_hooks={"response": [join_text_runs]}
        ),
    }


def _is_supported(option: tuple[int, int, int]) -> bool:
    """A sandbox's kernel can refuse an option that Python knows, and then every connection would fail."""
    try:
        with socket.socket() as trial:
            trial.setsockopt(*option)
    except Exception:  # also a test plugin's ban on sockets
        return False
    return True


@functools.cache
def _ssl_context(*certificate_paths: str | None) -> ssl.SSLContext:
    """Loading the certificates is most of the cost of a client. httpx reads their paths itself."""
    import httpx2

    return httpx2.create_ssl_context()
