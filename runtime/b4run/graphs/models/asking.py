"""One answer from one model, in as many attempts as it takes."""

import asyncio
import contextlib
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from ...errors import B4Error, describe
from ...logs import log
from ..reply import Call, Reply
from ..scope import scope_of
from .model import Model
from .retry import delay_before_retry, is_outage


class Unavailable(Exception):
    """The provider cannot answer now, and no client has seen anything of the call. It has a `__cause__`."""


async def ask(
    model: Model, messages: Sequence[BaseMessage], config: RunnableConfig
) -> tuple[AIMessage, list[Call]]:
    try:
        return await try_to_ask(model, messages, config)
    except Unavailable as outage:
        error = outage.__cause__ or outage
    raise error


async def try_to_ask(
    model: Model, messages: Sequence[BaseMessage], config: RunnableConfig
) -> tuple[AIMessage, list[Call]]:
    """As `ask`, but it raises `Unavailable` where another model could answer in this one's place."""
    policy, emit = model.retry, scope_of(config).emit
    taken_ids, failures = {message.id for message in messages}, 0
    while True:
        reply, sent = Reply(emit, taken_ids=taken_ids), model.window.fit(messages)
        try:
            async with contextlib.aclosing(model.stream(sent, config)) as parts:
                async for part in parts:
                    reply.add(part)
            if model.reports_endings and not reply.has_ended:  # as when a gateway's time runs out
                raise ConnectionError("the model's stream stopped before its end")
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
            continue
        if not reply.id:
            raise B4Error(f"The model {model.id} returned nothing.")
        return reply.finish(model.provider_id, model.id)
