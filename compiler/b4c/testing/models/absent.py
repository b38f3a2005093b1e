"""An agent's model in replay, when its provider's package is not installed."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.utils.function_calling import convert_to_openai_tool

from b4run.contract.codes import Code
from b4run.contract.providers import Provider
from b4run.errors import B4Error
from b4run.models import providers

from . import current


class AbsentModel(BaseChatModel):
    """Replay answers for it. A live call fails as it would in the server."""

    model: str
    fault: str

    @property
    def _llm_type(self) -> str:
        return "replay"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Any:
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools], **options)

    def _generate(self, *_: Any, **__: Any) -> Any:
        raise B4Error(self.fault)

    def _stream(self, *_: Any, **__: Any) -> Any:
        raise B4Error(self.fault)


def model_class(provider: Provider) -> type[BaseChatModel]:
    return AbsentModel if _absence(provider) else providers.model_class(provider)


def create_model(
    provider: Provider, model_id: str, options: Mapping[str, Any], fitted: Mapping[str, Any] | None = None
) -> BaseChatModel:
    if fault := _absence(provider):
        return AbsentModel(model=model_id, fault=fault)
    return providers.create_model(provider, model_id, options, fitted)


def _absence(provider: Provider) -> str | None:
    try:
        providers.model_class(provider)
    except B4Error as error:
        if error.code == Code.PROVIDER_MISSING and current.replaying():
            return str(error)
        raise
    return None
