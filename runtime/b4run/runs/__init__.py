"""The one lifecycle of a run, whichever wire or command starts it."""

from .run import Event, Result, Run, Viewer
from .runner import Runner

__all__ = ["Event", "Result", "Run", "Runner", "Viewer"]
