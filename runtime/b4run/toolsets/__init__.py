"""Where the tools of `toolsets/<name>.py` come from. Only `connection` and what it imports need `mcp`."""

from .sources import RemoteTool, Source, source_for

__all__ = ["RemoteTool", "Source", "source_for"]
