"""One answer from one model, in as many attempts as it takes."""

import asyncio
import contextlib
from collections.abc import Sequence

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from ..errors import B4Error, describe
from ..events import Emit
from ..support.logs import log
from ..support.steps import recorded_request, recorded_step
from .endings import Ending, IncompleteAnswer, ending_of, refusal_text
from .model import Model
from .reply import ParsedCall, Reply, unwatched_reply
from .retry import delay_before_retry, is_outage

_MOST_PAUSES = 10
# Under a response format, OpenAI's SDK raises these in place of the last chunk.
_RAISED_ENDINGS = {"LengthFinishReasonError": "length", "ContentFilterFinishReasonError": "content_filter"}


class Unavailable(Exception):
    """The provider cannot answer now, and no client has seen anything of the call. It has a `__cause__`."""


async def ask(
    model: Model, messages: Sequence[BaseMessage], config: RunnableConfig, emit: Emit
) -> tuple[AIMessage, list[ParsedCall]]:
    with recorded_step("model", model.id):
        try:
            return await try_to_ask(model, messages, config, emit)
        except Unavailable as outage:
            error = outage.__cause__ or outage
        raise error


async def try_to_ask(
    model: Model, messages: Sequence[BaseMessage], config: RunnableConfig, emit: Emit
) -> tuple[AIMessage, list[ParsedCall]]:
    """As `ask`, but it raises `Unavailable` where another model could answer in this one's place."""
    paused: list[AIMessage] = []
    while True:
        reply, ending = await _with_retries(model, [*messages, *paused], config, emit)
        fault = None
        if ending.kind != "normal":
            log.warning("The answer of %s %s.", model.id, ending)
        if ending.kind == "cut_off" and reply.has_calls and not _was_cut_off(messages):
            fault = f"your answer {ending}. Make fewer or shorter calls"  # the model gets one more try
        elif not _is_usable(reply, ending) or (ending.kind == "paused" and len(paused) == _MOST_PAUSES):
            reply.report_usage(reply.whole, model.provider_id, model.id)
            raise IncompleteAnswer(ending)
        message, calls = reply.finish(model.provider_id, model.id, fault)
        if ending.kind != "paused":
            return _joined(paused, message), calls
        paused.append(message)  # a provider's own tool is still at work, and goes on when asked again


async def _with_retries(
    model: Model, messages: Sequence[BaseMessage], config: RunnableConfig, emit: Emit
) -> tuple[Reply, Ending]:
    policy = model.retry
    taken_ids, failures = {message.id for message in messages}, 0
    while True:
        reply, sent = Reply(emit, taken_ids=taken_ids), model.window.fit(messages)
        try:
            await _read(model, sent, config, reply)
            if model.reports_endings and not reply.has_ended:  # as when a gateway's time runs out
                raise ConnectionError("the model's stream stopped before its end")
            if not reply.id:
                raise B4Error(f"The model {model.id} returned nothing.")
            if (ending := ending_of(reply.whole)).kind == "failed":
                reply.report_usage(reply.whole, model.provider_id, model.id)
                raise IncompleteAnswer(ending)
            return reply, ending
        except Exception as error:
            if not reply.withdraw():
                raise
            if model.window.shrink(error, sent):
                continue
            failures += 1
            delay = delay_before_retry(error, failures, policy.get("base_delay_seconds", 1.0))
            if delay is None or failures >= policy.get("max_attempts", 3):
                if is_outage(error):
                    raise Unavailable from error
                raise
            log.warning(
                "A call to %s failed, and is tried again in %.1f s: %s", model.id, delay, describe(error)
            )
            await asyncio.sleep(delay)


async def _read(model: Model, messages: Sequence[BaseMessage], config: RunnableConfig, reply: Reply) -> None:
    counting = (
        recorded_request(
            model.provider_id,
            model.id,
            config,
            answer=lambda: reply.whole if reply.id else None,
            sizes=lambda: (model.window.request_size(messages), reply.size),
        )
        if model.is_as_named
        else contextlib.nullcontext(config)
    )
    try:
        with counting as config:
            unwatched_reply.set(None if model.reports_tokens(config) else reply)
            async with contextlib.aclosing(model.stream(messages, config)) as parts:
                async for part in parts:
                    reply.add(part)
    except Exception as error:
        if not (reason := _RAISED_ENDINGS.get(type(error).__name__)):
            raise
        reply.add(AIMessageChunk(content="", response_metadata={"finish_reason": reason}))
    finally:
        unwatched_reply.set(None)


def _is_usable(reply: Reply, ending: Ending) -> bool:
    if ending.kind == "refused":  # its words are the answer, if it has any
        return bool(reply.whole.text or refusal_text(reply.whole)) and not reply.has_calls
    return ending.kind == "normal" or (ending.kind == "paused" and not reply.has_calls)


def _was_cut_off(messages: Sequence[BaseMessage]) -> bool:
    """Whether this call is already the other try at an answer that was cut off."""
    last = next((each for each in reversed(messages) if isinstance(each, AIMessage | ToolMessage)), None)
    if not isinstance(last, ToolMessage):
        return False
    earlier = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
    return earlier is not None and ending_of(earlier).kind == "cut_off"


def _joined(paused: Sequence[AIMessage], last: AIMessage) -> AIMessage:
    if not paused:
        return last
    contents = (each.content for each in (*paused, last) if each.content)
    blocks = [[{"type": "text", "text": each}] if isinstance(each, str) else each for each in contents]
    return last.model_copy(update={"content": [block for each in blocks for block in each]})
