"""Comes between LangChain and every provider.

Each integration overrides the few methods that reach its provider, so the one place that sees them all,
in classes and instances made at any time, is attribute lookup on the base class. All above those methods
stays real: tool binding, callbacks, parsers.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel, BaseLLM

from b4run.models import model as agent_model
from b4run.models import providers

from . import absent, current, keys, live
from .fixture import ModelMiss
from .replay import Replay

_CALLS = frozenset({"_generate", "_agenerate", "_stream", "_astream"})
_NATIVE_STREAMS = frozenset({"_stream_chat_model_events", "_astream_chat_model_events"})
_COUNTS = frozenset({"get_num_tokens", "get_num_tokens_from_messages"})
_WATCHED = _CALLS | _NATIVE_STREAMS | _COUNTS | {"cache", "rate_limiter"}
_UNSCRIPTED = _CALLS | {"embed_documents", "embed_query", "aembed_documents", "aembed_query"}
_LOCAL = frozenset(
    {"HuggingFaceEmbeddings", "FastEmbedEmbeddings", "FakeEmbeddings", "CacheBackedEmbeddings"}
)

_lock = threading.Lock()
_patches = ExitStack()
_users = 0


@contextmanager
def installed() -> Iterator[None]:
    global _users
    with _lock:
        if not _users:
            for target, name, value in (
                (BaseChatModel, "__getattribute__", _chat_attribute),
                (BaseLLM, "__getattribute__", _unscripted_attribute),
                (Embeddings, "__getattribute__", _unscripted_attribute),
                (agent_model, "model_class", absent.model_class),
                (agent_model, "create_model", absent.create_model),
                (providers, "check_location", keys.check_location),
                (providers, "cloud_defaults", keys.cloud_defaults),
            ):
                _patches.enter_context(patch.object(target, name, value))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _patches.close()


def _chat_attribute(model: BaseChatModel, name: str) -> Any:
    found = object.__getattribute__(model, name)
    if name not in _WATCHED:
        return found
    models, replaying = current.models(), current.replaying()
    if not (models or replaying):
        return found
    if name == "cache":  # a hit would hide the request, and a scripted answer must not be kept
        return False
    if name in _NATIVE_STREAMS:  # LangChain then falls back on `_stream`
        return None
    if replaying:
        if _is_fake(model) and not (models and models.fixtures):
            return found
        return None if name == "rate_limiter" else getattr(Replay(model), name)
    if models and name in _CALLS and not live.inside.get():
        return getattr(live.Watched(model, found, models), name)
    return found


def _is_fake(model: BaseChatModel) -> bool:
    """One of LangChain's own, which brings its answers with it."""
    return all(getattr(type(model), name).__module__.startswith("langchain_core.") for name in _CALLS) and (
        not hasattr(model, "_call") or model._call.__module__.startswith("langchain_core.")
    )


def _unscripted_attribute(model: object, name: str) -> Any:
    """Embedders and text-completion models have no fixtures, so those of an integration are refused."""
    found = object.__getattribute__(model, name)
    if name not in _UNSCRIPTED or not current.replaying() or not _is_remote(type(model)):
        return found

    def refuse(*_: Any, **__: Any) -> Any:
        advice = "fake_embedder()" if isinstance(model, Embeddings) else "a chat model"
        raise ModelMiss(
            f"{type(model).__name__} would call its provider, which replay never does. Use {advice} in tests."
        )

    return refuse


def _is_remote(cls: type) -> bool:
    packages = {each.__module__.partition(".")[0] for each in cls.__mro__} - {"langchain_core"}
    return cls.__name__ not in _LOCAL and any(each.startswith("langchain_") for each in packages)
