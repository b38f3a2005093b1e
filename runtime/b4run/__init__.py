"""What app authors import. Everything else in this package is for generated code, and may change."""

from .agent import Agent
from .config import Config
from .context import RuntimeContext, ToolContext, ToolResult
from .gates import MiddlewareRequest, ThreadAccess, ThreadAccessRequest, allow, deny, permit, reject
from .mcp_server import McpServer
from .memory_settings import Memory, ScopeContext
from .schedule import Schedule

__all__ = [
    "Agent",
    "Config",
    "McpServer",
    "Memory",
    "MiddlewareRequest",
    "RuntimeContext",
    "Schedule",
    "ScopeContext",
    "ThreadAccess",
    "ThreadAccessRequest",
    "ToolContext",
    "ToolResult",
    "allow",
    "deny",
    "permit",
    "reject",
]
