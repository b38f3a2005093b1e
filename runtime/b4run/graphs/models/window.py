"""Keeps a request within what its model can read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from langchain_core.messages import BaseMessage

if TYPE_CHECKING:
    from .model import Model


class Window:
    def __init__(self, model: "Model") -> None:
        self._model = model

    def fit(self, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
        """What to send of the messages, which stay as they are."""
        return messages

    def shrink(self, error: BaseException, sent: Sequence[BaseMessage]) -> bool:
        """Whether the provider refused `sent` for its size, and `fit` now gives less."""
        return False
