"""Where the tools of `toolsets/<name>.py` come from. Only `connection` and what it imports need `mcp`."""

from .sources import RemoteTool, ToolSource, source_for

__all__ = ["RemoteTool", "ToolSource", "source_for"]
