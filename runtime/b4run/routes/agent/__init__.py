"""An `agent` route."""

from .program import AgentProgram

__all__ = ["AgentProgram"]
