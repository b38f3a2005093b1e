"""Test an app offline, in plain pytest. Each name is imported at its first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agent import AgentHarness
    from .app import LoadedApp, load_app
    from .errors import AppError
    from .models import Fixture, Models, Script, load_fixtures, script, write_fixtures
    from .protocol import ProtocolClient, read_events
    from .results import (
        Event,
        Interrupt,
        Message,
        RunResult,
        SubagentRun,
        Todo,
        ToolCall,
        ToolCallResult,
        Usage,
    )
    from .subprocess_app import SubprocessApp
    from .subset import explain, is_subset

_MODULES = {
    "agent": ("AgentHarness",),
    "app": ("LoadedApp", "load_app"),
    "errors": ("AppError",),
    "models": ("Fixture", "Models", "Script", "load_fixtures", "script", "write_fixtures"),
    "protocol": ("ProtocolClient", "read_events"),
    "results": (
        "Event",
        "Interrupt",
        "Message",
        "RunResult",
        "SubagentRun",
        "Todo",
        "ToolCall",
        "ToolCallResult",
        "Usage",
    ),
    "subprocess_app": ("SubprocessApp",),
    "subset": ("explain", "is_subset"),
}

__all__ = [
    "AgentHarness",
    "AppError",
    "Event",
    "Fixture",
    "Interrupt",
    "LoadedApp",
    "Message",
    "Models",
    "ProtocolClient",
    "RunResult",
    "Script",
    "SubagentRun",
    "SubprocessApp",
    "Todo",
    "ToolCall",
    "ToolCallResult",
    "Usage",
    "explain",
    "is_subset",
    "load_app",
    "load_fixtures",
    "read_events",
    "script",
    "write_fixtures",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
