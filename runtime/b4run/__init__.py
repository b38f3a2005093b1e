"""What app authors import. Everything else in this package is for generated code, and may change."""

from .agent import Agent
from .auth import AuthRequest, Jwt, Principal
from .config import Config
from .context import RuntimeContext, ToolContext, ToolResult
from .errors import RunError
from .gates import MiddlewareRequest, ThreadAccess, ThreadAccessRequest, allow, deny, permit, reject
from .mcp_server import McpServer
from .memory_settings import Memory, ScopeContext
from .schedule import Schedule

__all__ = [
    "Agent",
    "AuthRequest",
    "Config",
    "Jwt",
    "McpServer",
    "Memory",
    "MiddlewareRequest",
    "Principal",
    "RunError",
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
