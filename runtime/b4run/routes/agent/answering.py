"""Gets an agent's next answer: from its model or else a fallback, and in the form that it asks for."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from ...api.agent import Agent
from ...contract.providers import PROVIDERS, fallback_provider, is_openai_model, resolve_model
from ...errors import B4Error, InvalidValues, RunError, describe
from ...models import Model
from ...models.asking import Unavailable, try_to_ask
from ...models.endings import ending_of
from ...models.files import show_files
from ...models.openai_apis import is_compatible_server
from ...models.reply import ParsedCall
from ...models.retry import blames_request
from ...models.window import RequestTooLarge
from ...support.logs import log
from ...support.steps import recorded_step
from ..scope import scope_of
from .structured import CHANNEL, Structured

_FORMAT_ATTEMPTS = 3
_OF_ONE_MODEL = ("azure_deployment", "deployment_name", "base_model", "base_model_id", "profile")
_PLACEHOLDER = {"type": "text", "text": "[An attachment was here, which the model could not take.]"}


class ModelAnswer(NamedTuple):
    message: AIMessage
    calls: list[ParsedCall]
    parsed: dict[str, Any]  # the update of the structured response
    mended: Sequence[BaseMessage] = ()  # messages that the model took only without their attachments


class Offer(NamedTuple):
    """What a call gives the model beside the messages."""

    tools: Sequence[Any]
    options: Mapping[str, Any] = {}
    chat: Any = None  # a model that middleware put in the agent's place


class Answerer:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.model = Model(agent)
        self.fallbacks = [Model(_as_fallback(agent, each)) for each in agent.fallback or ()]
        self.structured: Structured | None = None  # for the name and the parsing, which all models share
        self._names: Collection[str] = ()
        self._usual = Offer(())
        self._prepared: dict[Model, Structured | None] = {}

    async def prepare(self, tools: Sequence[Any], names: Collection[str]) -> None:
        """Sets the agent's own tools. A fallback is made ready only when it is needed."""
        self._usual, self._names, self._prepared = Offer(tools), names, {}
        self.structured = self._structured(native=False)
        await self._ready(self.model, None)

    async def answer(
        self, prompt: list[BaseMessage], config: RunnableConfig, offer: Offer | None = None
    ) -> ModelAnswer:
        """`offer` is for a call whose model, tools or settings middleware has changed."""
        with recorded_step("model", self.model.id) as step:
            answer = await self._from_any_model(prompt, config, offer)
            step.points_at = answer.message.id
            return answer

    async def _from_any_model(
        self, prompt: list[BaseMessage], config: RunnableConfig, offer: Offer | None
    ) -> ModelAnswer:
        failed: list[tuple[Model, BaseException]] = []
        for model in (self.model, *self.fallbacks):
            try:
                ready = await self._ready(model, offer)
            except B4Error as error:  # such as a missing key, which must not hide why it was needed
                if not failed:
                    raise
                log.error("The fallback %s cannot be used: %s", model.id, describe(error))
                continue
            if failed:
                log.warning("%s stands in for %s: %s", model.id, failed[-1][0].id, describe(failed[-1][1]))
            try:
                return await _answer(prompt, config, *ready)
            except Unavailable as outage:
                failed.append((model, outage.__cause__ or outage))
        if len(failed) > 1:
            log.error("The last fallback, %s, failed too: %s", failed[-1][0].id, describe(failed[-1][1]))
        raise failed[0][1]

    async def _ready(self, model: Model, offer: Offer | None) -> tuple[Model, Structured | None]:
        if offer is None and model in self._prepared:
            return model, self._prepared[model]
        if offer:
            await self._ready(model, None)  # a variant shares its client and its window
            model = model.variant(offer.chat if model is self.model else model.chat)
        structured = self._structured(native=model.takes_json_schema)
        tools, options, _ = offer or self._usual
        if structured:
            tools, options = [*tools, *structured.offers()], {**structured.options(), **options}
        await model.prepare(tools, **options)
        if offer is None:
            self._prepared[model] = structured
        return model, structured

    def _structured(self, native: bool) -> Structured | None:
        format = self._agent.response_format
        return Structured(format, self._names, native=native) if format else None


def _as_fallback(agent: Agent, model: Any) -> Agent:
    """`model_options` hold an address and a key, so they go to a model of the same service, and no other."""
    if not isinstance(model, str):
        return dataclasses.replace(agent, model=model, provider=None, model_options=None)
    provider, options = fallback_provider(model, agent.model, agent.provider), agent.model_options or {}
    first, first_id = (
        resolve_model(agent.model, agent.provider) if isinstance(agent.model, str) else (None, "")
    )
    is_same = provider is first
    if is_same and provider is PROVIDERS["openai"] and is_compatible_server(first_id, options):
        is_same = not is_openai_model(resolve_model(model)[1])
    inherited = {name: value for name, value in options.items() if is_same and name not in _OF_ONE_MODEL}
    return dataclasses.replace(agent, model=model, provider=provider and provider.id, model_options=inherited)


async def _answer(
    prompt: list[BaseMessage], config: RunnableConfig, model: Model, structured: Structured | None
) -> ModelAnswer:
    if structured:
        prompt = with_section(prompt, structured.instruction)
    try:
        return await _in_format(prompt, config, model, structured)
    except Exception as error:
        mended = {each.id: each for each in without_refused_attachments(prompt)}
        if isinstance(error, Unavailable) or not (mended and blames_request(error)):
            raise
        answer = await _in_format([mended.get(each.id, each) for each in prompt], config, model, structured)
        return answer._replace(mended=[*mended.values()])


async def _in_format(
    prompt: list[BaseMessage], config: RunnableConfig, model: Model, structured: Structured | None
) -> ModelAnswer:
    """An answer in the wrong form is corrected here, and neither it nor the correction is stored."""
    if not structured:
        return ModelAnswer(*await _ask_with_files(model, prompt, config), {})
    for _ in range(_FORMAT_ATTEMPTS):
        answer, calls = await _ask_with_files(model, prompt, config)
        try:
            is_final = not calls and ending_of(answer).kind != "refused"
            return ModelAnswer(
                answer, calls, {CHANNEL: structured.from_text(answer.text) if is_final else None}
            )
        except InvalidValues as error:
            fault = str(error)
        # Only OpenAI takes a system message in the middle of a conversation.
        correction = SystemMessage if structured.native else HumanMessage
        prompt = [
            *prompt,
            answer,
            correction(f"That is not valid: {fault}. {structured.instruction}", id=None),
        ]
    raise RunError(f"The model's answer does not fit `{structured.name}`: {fault}.")


async def _ask_with_files(
    model: Model, prompt: Sequence[BaseMessage], config: RunnableConfig
) -> tuple[AIMessage, list[ParsedCall]]:
    """A file that the provider refuses is in every later request too, so it must not fail the run."""
    scope = scope_of(config)
    *fuller, plainest = await show_files(prompt, scope.files, model)
    for request in fuller:
        try:
            return await try_to_ask(model, request, config, scope.emit)
        except Exception as error:
            is_refusal = isinstance(error, RequestTooLarge) or blames_request(error)
            if isinstance(error, Unavailable) or not is_refusal:
                raise
            log.warning("%s refused a request with files, and is sent fewer: %s", model.id, describe(error))
    return await try_to_ask(model, plainest, config, scope.emit)


def with_section(prompt: Sequence[BaseMessage], text: str) -> list[BaseMessage]:
    """The prompt with more text at the end of its system message."""
    if not text:
        return [*prompt]
    if not (prompt and isinstance(system := prompt[0], SystemMessage)):
        return [SystemMessage(text, id=None), *prompt]
    content = system.content
    longer = (
        f"{content}\n\n{text}" if isinstance(content, str) else [*content, {"type": "text", "text": text}]
    )
    return [system.model_copy(update={"content": longer}), *prompt[1:]]


def without_refused_attachments(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Copies, as text alone, of the messages with attachments that an earlier run left unanswered.

    An image or a file that the provider refuses would be in every later request, and fail them all.
    """
    kinds = [type(each) for each in messages]
    answered = max((index for index, kind in enumerate(kinds) if issubclass(kind, AIMessage)), default=-1)
    newest = max((index for index, kind in enumerate(kinds) if issubclass(kind, HumanMessage)), default=-1)
    return [
        each.model_copy(
            update={"content": [part if _is_text(part) else _PLACEHOLDER for part in each.content]}
        )
        for each in messages[answered + 1 : max(newest, 0)]
        if isinstance(each.content, list) and not all(map(_is_text, each.content))
    ]


def _is_text(part: Any) -> bool:
    return isinstance(part, str) or part.get("type") == "text"
