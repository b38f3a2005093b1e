"""What app authors import. Everything else in this package is for generated code, and may change."""

from .agent import Agent
from .config import Config
from .context import RuntimeContext, ToolContext, ToolResult

__all__ = ["Agent", "Config", "RuntimeContext", "ToolContext", "ToolResult"]
