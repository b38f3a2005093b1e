"""`agent_middleware`. Only an agent that has some imports this package, and with it `langchain`."""

from .loop import HookedLoop

__all__ = ["HookedLoop"]
