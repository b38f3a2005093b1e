"""What app authors import. Everything else in this package is for generated code, and may change."""

from .api.agent import Agent
from .api.auth import AuthRequest, Jwt, Principal
from .api.config import Config
from .api.context import RuntimeContext, ToolContext, ToolResult
from .api.exports import McpServer, Schedule
from .api.gates import MiddlewareRequest, ThreadAccess, ThreadAccessRequest, allow, deny, permit, reject
from .api.memory import Memory, ScopeContext
from .errors import RunError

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
