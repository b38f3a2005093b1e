"""An agent's chat model: making it for each provider, and calling it with retries."""

from .asking import ask
from .model import Model

__all__ = ["Model", "ask"]
