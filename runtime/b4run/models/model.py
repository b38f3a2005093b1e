"""An agent's model."""

import copy
import dataclasses
import threading
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from ..api.agent import Agent
from ..contract.providers import PROVIDERS, Provider, provider_of_instance, resolve_model
from ..support.workers import call
from .claude import output_limit
from .fitting import Fitted
from .http_clients import client_options
from .openai_apis import is_compatible_server, takes_json_schema
from .providers import check_key, create_model, effort_options, model_class
from .window import Window

_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")


class Model:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._bound: Fitted | None = None
        self._settings: Mapping[str, Any] = {}
        self._creating = threading.Lock()  # first runs that come at once must share one client
        self.chat: Any = None if isinstance(agent.model, str) else agent.model  # with no tools bound
        self._provider: Provider | None = None  # None for a model that the app made itself
        if isinstance(agent.model, str):
            self._provider, self.id = resolve_model(agent.model, agent.provider)
            self.provider_id = self._provider.id if self._provider else ""
        else:
            self.provider_id, self.id = _identify(agent.model)
        self.retry = agent.retry or {}
        # A model of the app's own class need not say why it stopped.
        maker = type(getattr(self.chat, "bound", self.chat)).__module__
        self.reports_endings = self.provider_id in PROVIDERS and (
            self.chat is None or maker.startswith("langchain")
        )
        self.window = Window(self)

    @property
    def takes_json_schema(self) -> bool:
        """Whether the provider is known to take a response format and tools in one request."""
        is_openai = self._provider is not None and self._provider.id in ("openai", "azure_openai")
        return is_openai and not self._is_compatible and takes_json_schema(self.provider_id, self.id)

    @property
    def _is_compatible(self) -> bool:
        """Whether it speaks OpenAI's API for a model that is not OpenAI's."""
        if self.provider_id != "openai":
            return False
        if self._provider:
            return is_compatible_server(self.id, self._agent.model_options or {})
        client = getattr(getattr(self.chat, "bound", self.chat), "root_async_client", None)
        return is_compatible_server(self.id, {"base_url": getattr(client, "base_url", None)})

    @property
    def profile(self) -> Mapping[str, Any]:
        """What LangChain knows of the model. A model that is named by a string has none until it is ready."""
        return getattr(self.chat, "profile", None) or {}

    @property
    def max_output_tokens(self) -> int | None:
        """The output limit that a request asks for."""
        limits = [self._settings.get(name) for name in _OUTPUT_LIMITS]
        limits += [getattr(self.chat, name, None) for name in _OUTPUT_LIMITS]
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)

    def warm_up(self) -> None:
        """Imports the provider's package. Whatever is wrong is reported again by each run."""
        if self._provider:
            model_class(self._provider)
            check_key(self._provider, self._agent.model_options or {})

    @property
    def is_as_named(self) -> bool:
        """Whether b4c made it from a string, so that a call is one request to the model of that id."""
        return self._provider is not None and "model" not in self._settings

    def reports_tokens(self, config: RunnableConfig) -> bool:
        """Whether LangChain must see each token, to pass it to a tracer or a callback, or to time it."""
        chat = self.chat
        if not self.is_as_named or getattr(chat, "stream_chunk_timeout", None):
            return True
        return bool(
            AsyncCallbackManager.configure(config.get("callbacks"), chat.callbacks, chat.verbose).handlers
        )

    @property
    def ready(self) -> bool:
        return self._bound is not None

    async def prepare(self, tools: Sequence[Any], /, **options: Any) -> None:
        """In a thread, because making a client loads certificates and may look for credentials."""
        self._bound = await call(self._bind, tools, options)

    def variant(self, chat: Any) -> "Model":
        """One to prepare anew, for a call whose model, tools or settings middleware has changed."""
        if chat is self.chat:
            return copy.copy(self)
        return Model(dataclasses.replace(self._agent, model=chat))

    def takes(self, media_kind: str) -> bool:
        assert self._bound is not None
        return self._bound.takes(media_kind)

    def stream(
        self, messages: Sequence[BaseMessage], config: RunnableConfig
    ) -> AsyncGenerator[AIMessage, None]:
        """One request. It yields chunks, or the whole message of a model that does not stream."""
        assert self._bound is not None
        return self._bound.stream(messages, config)

    def _create(self, provider: Provider) -> Any:
        options, effort = self._agent.model_options or {}, (self._agent.reasoning or {}).get("effort")
        clients = client_options(provider.id, model_class(provider), options)
        chat: Any = create_model(provider, self.id, options, clients)
        # What a model takes is in its profile, which only an instance has.
        profile, model_id = chat.profile or {}, getattr(chat, "base_model_id", None) or self.id
        reasoning = effort_options(provider.id, model_id, profile, effort) if effort else {}
        if fitted := {**output_limit(provider.id, model_id, profile), **reasoning}:
            chat = create_model(provider, self.id, options, clients | fitted)
        if provider.id == "openai" and getattr(chat, "root_async_client", None):
            from .openai_stream import Completions

            chat.async_client = Completions(chat.root_async_client)
        return chat

    def _bind(self, tools: Sequence[Any], options: dict[str, Any]) -> Fitted:
        with self._creating:
            if self._provider and self.chat is None:
                self.warm_up()
                self.chat = self._create(self._provider)
        self._settings = options
        provider = "compatible" if self._is_compatible else self.provider_id
        return Fitted(self.chat, provider, self.id, tools, options)


def _identify(model: object) -> tuple[str, str]:
    """The provider and id of a chat model instance, as far as they can be told."""
    model = getattr(model, "bound", model)
    known = provider_of_instance(model)
    provider = known.id if known else type(model).__name__
    names = (getattr(model, name, None) for name in ("model_name", "model", "model_id"))
    return provider, next((name for name in names if isinstance(name, str)), type(model).__name__)
