"""Test an app offline, in plain pytest. Each name is imported at its first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agent import AgentHarness
    from .app import LoadedApp, load_app
    from .errors import AppError
    from .models import (
        Fixture,
        FixtureError,
        ModelMiss,
        ModelRequest,
        Script,
        ScriptedModelError,
        load_fixtures,
        script,
        write_fixtures,
    )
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
    from .scenarios import Scenario, ScenarioResult
    from .subprocess_app import SubprocessApp
    from .subset import explain, is_subset
    from .units.embedder import fake_embedder
    from .units.memory import seed_memory
    from .units.thread_access import ThreadAccessHarness
    from .units.tools import ToolHarness
    from .units.workspace import FilesystemHarness, WorkspaceHarness

_MODULES = {
    "agent": ("AgentHarness",),
    "app": ("LoadedApp", "load_app"),
    "errors": ("AppError",),
    "models": (
        "FixtureError",
        "ModelMiss",
        "ModelRequest",
        "ScriptedModelError",
        "Fixture",
        "Script",
        "load_fixtures",
        "script",
        "write_fixtures",
    ),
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
    "scenarios": ("Scenario", "ScenarioResult"),
    "units.embedder": ("fake_embedder",),
    "units.memory": ("seed_memory",),
    "units.thread_access": ("ThreadAccessHarness",),
    "units.tools": ("ToolHarness",),
    "units.workspace": ("FilesystemHarness", "WorkspaceHarness"),
}

__all__ = [
    "AgentHarness",
    "AppError",
    "Event",
    "FilesystemHarness",
    "Fixture",
    "FixtureError",
    "Interrupt",
    "LoadedApp",
    "Message",
    "ModelMiss",
    "ModelRequest",
    "ProtocolClient",
    "RunResult",
    "Scenario",
    "ScenarioResult",
    "Script",
    "ScriptedModelError",
    "SubagentRun",
    "SubprocessApp",
    "ThreadAccessHarness",
    "Todo",
    "ToolCall",
    "ToolCallResult",
    "ToolHarness",
    "Usage",
    "WorkspaceHarness",
    "explain",
    "fake_embedder",
    "is_subset",
    "load_app",
    "load_fixtures",
    "read_events",
    "script",
    "seed_memory",
    "write_fixtures",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
