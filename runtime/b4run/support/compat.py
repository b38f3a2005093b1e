"""Names that LangGraph gained after 1.0.0, the oldest version that an app with no `Agent` may run on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from langgraph import channels, errors, types

__all__ = ["DeltaChannel", "Overwrite", "is_invalid_resume"]

if TYPE_CHECKING or hasattr(channels, "DeltaChannel"):
    from langgraph.channels import DeltaChannel
else:

    class DeltaChannel:
        """No graph has such a channel."""


if TYPE_CHECKING or hasattr(types, "Overwrite"):
    from langgraph.types import Overwrite
else:

    @dataclass
    class Overwrite:
        """A write that bypasses the reducer. After an upgrade, a stored one loads as LangGraph's own."""

        value: Any

    def _update(channel: Any, values: Sequence[Any], reduce=channels.BinaryOperatorAggregate.update) -> bool:
        for each in values:
            if isinstance(each, Overwrite):
                channel.value = each.value
                return True
        return reduce(channel, values)

    channels.BinaryOperatorAggregate.update = _update


def is_invalid_resume(error: BaseException) -> bool:
    """Whether an answer did not fit the `response_schema` that newer versions of `interrupt()` take."""
    return hasattr(errors, "is_invalid_resume") and errors.is_invalid_resume(error)
