"""The one lifecycle of a run, whichever wire or command starts it."""

from .background_run import BackgroundRun
from .owners import Caller
from .run import Event, Result, Run, Viewer
from .runner import Runner

__all__ = ["BackgroundRun", "Caller", "Event", "Result", "Run", "Runner", "Viewer"]
