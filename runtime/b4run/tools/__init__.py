"""The app's tools: functions and LangChain tools, behind one interface."""

from .injection import Invocation
from .load import load_tools
from .tool import Failed, Tool, WithArtifact

__all__ = ["Failed", "Invocation", "Tool", "WithArtifact", "load_tools"]
