"""The one place that fits a request to its provider. The app's model and the history are not changed."""

import contextlib
import copy
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import subtract_usage
from langchain_core.runnables import RunnableBinding, RunnableConfig

from ..errors import B4Error
from .claude import with_binding
from .dialects import ORIGIN, dialect_of
from .history import fit_history
from .ollama import without_truncation
from .openai_apis import choose_api, uses_responses, with_extra_fields
from .openai_history import write_history
from .reply import unwatched_reply
from .schemas import fit_response_format, fit_tool

_TOOL_SETTINGS = ("strict", "parallel_tool_calls")


class Fitted:
    """A chat model with its tools and settings. `provider` is a provider's id, or `compatible`."""

    def __init__(
        self, model: Any, provider: str, model_id: str, tools: Sequence[Any], options: Mapping[str, Any]
    ) -> None:
        is_bound = isinstance(model, RunnableBinding)
        chat, settings = model.bound if is_bound else model, {**(model.kwargs if is_bound else {}), **options}
        model_id = getattr(chat, "base_model_id", None) or model_id  # Bedrock's id may be an ARN
        self._responses = False
        if provider in ("openai", "azure_openai", "compatible") and hasattr(chat, "use_responses_api"):
            asked = {**settings, "tools": [fit_tool(each, gemini=False) for each in tools]}
            if provider != "compatible":
                chat = choose_api(chat, model_id, asked)
            self._responses = uses_responses(chat, asked)
            if not self._responses:
                chat = with_extra_fields(chat, model_id, compatible=provider == "compatible")
        elif provider in ("anthropic", "bedrock"):
            chat = with_binding(chat, model_id, settings)
        elif provider == "ollama":
            chat = without_truncation(chat)
        self._dialect = dialect = dialect_of(provider, model_id, chat, responses=self._responses)
        self._model_id = model_id
        has_extra_body = "extra_body" in settings or getattr(chat, "extra_body", None)
        is_usual = provider == "openai" and not (self._responses or has_extra_body)
        self._completions = getattr(chat, "async_client", None) if is_usual else None
        self._profile = getattr(chat, "profile", None) or {}
        self._cache = "cache_control" not in {
            **settings,
            **(getattr(chat, "model_kwargs", None) or {}),
        } and not any(
            "cache_control" in (each if isinstance(each, Mapping) else getattr(each, "extras", None) or ())
            for each in tools
        )
        if dialect and dialect.most_tools and len(tools) > dialect.most_tools:
            raise B4Error(
                f"The model {model_id} takes at most {dialect.most_tools} tools, not {len(tools)}. "
                "Give the agent fewer, or move some to subagents."
            )
        if dialect:
            offers = [fit_tool(each, gemini=provider in ("google", "google_vertexai")) for each in tools]
            if "response_format" in settings:
                settings["response_format"] = fit_response_format(settings["response_format"])
        else:  # some integrations edit them
            offers = [copy.deepcopy(each) if isinstance(each, Mapping) else each for each in tools]
        bound = _bind(chat, model_id, offers, settings)
        self._bound = bound.with_config(model.config) if is_bound and model.config else bound

    def takes(self, kind: str) -> bool:
        """Whether the model reads this kind of media, as far as is known."""
        # A compatible server may take any `media`, but only its `moved_media` are safe to send unasked.
        is_known = self._dialect is None or kind in self._dialect.media & self._dialect.moved_media
        return is_known and self._profile.get(f"{kind}_inputs") is not False

    def stream(
        self, messages: Sequence[BaseMessage], config: RunnableConfig
    ) -> AsyncGenerator[AIMessage, None]:
        dialect = self._dialect
        sent = fit_history(messages, dialect, self._profile, cache=self._cache)
        options = {}
        # Only b4c's own `Completions` can tell that nothing wraps the SDK.
        is_unwatched = unwatched_reply.get() and not getattr(self._completions, "is_instrumented", True)
        if is_unwatched and (written := write_history(sent, self._model_id)):
            # The SDK lets `extra_body` replace a field. A tracer would miss the history, so none may watch.
            sent, options = sent[-1:], {"extra_body": {"messages": written}}
        parts: AsyncGenerator[AIMessage, None] = self._bound.astream(sent, config, **options)
        if dialect and (dialect.is_shared or self._responses):
            return _mended(parts, dialect.origin if dialect.is_shared else None)
        return parts


def _bind(model: Any, model_id: str, offers: list[Any], settings: dict[str, Any]) -> Any:
    if (choice := settings.pop("tool_choice", None)) is not None and "tools" in settings and not offers:
        settings["tool_choice"] = choice  # for the tools that the app bound itself
    if offers:
        settings.pop("tools", None)
        # Some settings, such as `strict`, mean something only to `bind_tools`.
        own = {name: settings.pop(name) for name in _TOOL_SETTINGS if name in settings}
        try:
            model = model.bind_tools(offers, **own, **({} if choice is None else {"tool_choice": choice}))
        except NotImplementedError:
            raise B4Error(f"The model {model_id} cannot call tools: it has no `bind_tools`.") from None
    return model.bind(**settings) if settings else model


async def _mended(
    parts: AsyncGenerator[AIMessage, None], origin: str | None
) -> AsyncGenerator[AIMessage, None]:
    """Marks where an answer came from, and makes a refusal text, and running totals of usage increments."""
    counted, has_totals = None, origin == "compatible"
    async with contextlib.aclosing(parts):
        async for part in parts:
            if origin:
                part.response_metadata = {**part.response_metadata, ORIGIN: origin}
                origin = None  # the strings of chunks are joined
            if has_totals and (total := part.usage_metadata):
                part.usage_metadata, counted = subtract_usage(total, counted), total
            match part.content:
                case [{"type": "refusal", "refusal": str(text)}]:
                    part.content = [{"type": "text", "text": text}]
                    part.additional_kwargs["refusal"] = text
            yield part
