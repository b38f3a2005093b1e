"""An agent's model."""

import copy
import dataclasses
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from ...agent import Agent
from ...contract.providers import PROVIDERS, Provider, resolve_model
from ...errors import B4Error
from ...workers import call
from .gemini import for_gemini
from .providers import check_key, create_model, model_class
from .reasoning import effort_options
from .window import Window

_TOOL_SETTINGS = ("strict", "parallel_tool_calls")
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")


class Model:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._bound: Any = None
        self._settings: Mapping[str, Any] = {}
        self.chat: Any = None if isinstance(agent.model, str) else agent.model  # with no tools bound
        self._provider: Provider | None = None  # None for a model that the app made itself
        if isinstance(agent.model, str):
            self._provider, self.id = resolve_model(agent.model, agent.provider)
            self.provider_id = self._provider.id if self._provider else ""
        else:
            self.provider_id, self.id = _identify(agent.model)
        self.retry = agent.retry or {}
        self.reports_endings = (
            self._provider is not None
        )  # a model of the app's own need not say why it stopped
        self.window = Window(self)

    @property
    def takes_json_schema(self) -> bool:
        """Whether the provider is known to take a response format and tools in one request."""
        return self._provider is not None and self._provider.id == "openai"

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

    def stream(
        self, messages: Sequence[BaseMessage], config: RunnableConfig
    ) -> AsyncGenerator[AIMessage, None]:
        """One request. It yields chunks, or the whole message of a model that does not stream."""
        parts: AsyncGenerator[AIMessage, None] = self._bound.astream(messages, config)
        return parts

    def _create(self, provider: Provider) -> Any:
        options, effort = self._agent.model_options or {}, (self._agent.reasoning or {}).get("effort")
        chat: Any = create_model(provider, self.id, options)
        # What a model takes is in its profile, which only an instance has.
        if effort and (reasoning := effort_options(provider.id, self.id, chat.profile or {}, effort)):
            chat = create_model(provider, self.id, options, reasoning)
        if provider.id == "openai" and getattr(chat, "root_async_client", None):
            from .openai_stream import Completions

            chat.async_client = Completions(chat.root_async_client)
        return chat

    def _bind(self, tools: Sequence[Any], options: dict[str, Any]) -> Any:
        if self._provider and self.chat is None:
            self.warm_up()
            self.chat = self._create(self._provider)
        self._settings = options
        model, choice = self.chat, options.pop("tool_choice", None)
        # Some integrations edit them.
        offers: list[Any] = [copy.deepcopy(each) if isinstance(each, Mapping) else each for each in tools]
        if self.provider_id == "google":
            for offer in offers:
                if isinstance(offer, dict) and "parameters" in offer.get("function", ()):
                    offer["function"]["parameters"] = for_gemini(offer["function"]["parameters"])
        if offers:
            try:
                # Some settings, such as `strict`, mean something only to `bind_tools`.
                own = {name: options.pop(name) for name in _TOOL_SETTINGS if name in options}
                model = model.bind_tools(offers, **own, **({} if choice is None else {"tool_choice": choice}))
            except NotImplementedError:
                raise B4Error(f"The model {self.id} cannot call tools: it has no `bind_tools`.") from None
        return model.bind(**options) if options else model


def _identify(model: object) -> tuple[str, str]:
    """The provider and id of a chat model instance, as far as they can be told."""
    model = getattr(model, "bound", model)
    modules = [cls.__module__.partition(".")[0] for cls in type(model).__mro__]
    known = {provider.module: provider.id for provider in PROVIDERS.values()}
    provider = next((known[module] for module in modules if module in known), type(model).__name__)
    names = (getattr(model, name, None) for name in ("model_name", "model", "model_id"))
    return provider, next((name for name in names if isinstance(name, str)), type(model).__name__)
