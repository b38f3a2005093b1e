"""The model that distils. Import this only when there is work for it."""

from langchain_core.messages import HumanMessage, SystemMessage

from ...api.agent import Agent
from ...api.memory import Distill
from ...contract.providers import resolve_model
from ...errors import B4Error
from ...models import Model, ask
from .batches import Ask


async def open_model(settings: Distill) -> Ask:
    chosen = settings.get("model", "gpt-5-mini")
    provider = settings.get("provider") if isinstance(chosen, str) else None
    if isinstance(chosen, str) and not resolve_model(chosen, provider)[0]:
        raise B4Error(
            f"there is no provider {provider!r}."
            if provider
            else f"the provider of the model {chosen!r} is not known. Give --provider."
        )
    model = Model(Agent(model=chosen, provider=provider))
    await model.prepare([])

    async def complete(instructions: str, records: str) -> str:
        messages = [SystemMessage(instructions, id=None), HumanMessage(records)]
        reply, _ = await ask(model, messages, {"configurable": {"thread_id": "distill"}}, lambda *event: True)
        return reply.text

    return complete
